// The shapes of replies, for /openapi.json and for the type checker.
import { type Static, Type } from 'typebox'
import { soleOutcomeFields } from '../common/outcome.ts'
import { FreeObject, oneOf, orNull } from '../common/schema.ts'

const ContentBlockSchema = Type.Union([
  Type.Object({ type: oneOf('thinking'), thinking: Type.String(), signature: Type.String() }),
  Type.Object({ type: oneOf('text'), text: Type.String() }),
  Type.Object({ type: oneOf('tool_use'), id: Type.String(), name: Type.String(), input: FreeObject })
])

const UsageSchema = Type.Object({
  input_tokens: Type.Integer(),
  cache_creation_input_tokens: Type.Integer(),
  cache_read_input_tokens: Type.Integer(),
  output_tokens: Type.Integer(),
  output_tokens_details: Type.Object({ thinking_tokens: Type.Integer(), latent_tokens: Type.Integer() })
})

const StopSchema = Type.Object({
  stop_reason: oneOf('end_turn', 'max_tokens', 'stop_sequence', 'tool_use'),
  stop_sequence: orNull(Type.String())
})

export const MessageSchema = Type.Object({
  id: Type.String(),
  type: oneOf('message'),
  role: oneOf('assistant'),
  model: Type.String(),
  content: Type.Array(ContentBlockSchema),
  ...StopSchema.properties,
  usage: UsageSchema,
  ...soleOutcomeFields
})

export const TokenCountSchema = Type.Object({ input_tokens: Type.Integer() })

export type ContentBlock = Static<typeof ContentBlockSchema>
export type MessageUsage = Static<typeof UsageSchema>
export type Stop = Static<typeof StopSchema>
