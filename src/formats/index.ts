// The APIs that the server speaks. A format imports from common/, and never from another format.
import { anthropic } from './anthropic/index.ts'
import { openai } from './openai/index.ts'
import { responses } from './responses/index.ts'
import type { Format } from './types.ts'

export const FORMATS: readonly Format[] = [openai, responses, anthropic]
