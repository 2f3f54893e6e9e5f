export type { ErrorResponse } from '../formats/common/openai-error.ts'
export type { Usage } from '../formats/common/usage.ts'
