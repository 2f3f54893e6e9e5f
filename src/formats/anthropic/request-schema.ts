import { type Static, Type } from 'typebox'
import { conversationFields, ResponseFormatSchema } from '../common/fields.ts'
import { MAX_MESSAGES, PartSchema } from '../common/parts.ts'
import { FreeObject, noEffect, oneOf, optional, stringOr } from '../common/schema.ts'

const sourceFields = {
  type: Type.String({ description: '`base64` or `url`, and for a document also `text` or `content`.' }),
  data: optional(Type.String()),
  url: optional(Type.String()),
  ...noEffect('media_type')
}

// A document can hold pictures, and a tool's result documents. Nothing lies deeper.
const InnermostSchema = Type.Object({
  ...PartSchema.properties,
  source: optional(stringOr(Type.Object(sourceFields))),
  ...noEffect('citations')
})

const InnerSchema = Type.Object({
  ...InnermostSchema.properties,
  source: optional(stringOr(Type.Object({ ...sourceFields, content: optional(stringOr(Type.Array(InnermostSchema))) }))),
  title: optional(Type.String()),
  context: optional(Type.String()),
  content: optional(stringOr(Type.Array(InnermostSchema)))
})

const BlockSchema = Type.Object({
  ...InnerSchema.properties,
  content: optional(stringOr(Type.Array(InnerSchema))),
  id: optional(Type.String()),
  name: optional(Type.String()),
  input: Type.Optional(Type.Unknown()),
  tool_use_id: optional(Type.String()),
  is_error: optional(Type.Boolean()),
  ...noEffect('data', 'caller', 'parsed_output')
})

const MessageSchema = Type.Object({
  role: oneOf('user', 'assistant', 'system'),
  content: stringOr(Type.Array(BlockSchema))
})

const ToolSchema = Type.Object({
  type: optional(Type.String(), '`custom`.'),
  name: optional(Type.String()),
  description: optional(Type.String()),
  input_schema: optional(FreeObject),
  strict: optional(Type.Boolean()),
  ...noEffect('cache_control', 'eager_input_streaming', 'defer_loading')
})

export const MessagesRequestSchema = Type.Object({
  messages: Type.Array(MessageSchema, { minItems: 1, maxItems: MAX_MESSAGES }),
  system: optional(stringOr(Type.Array(PartSchema))),
  ...conversationFields,
  stop_sequences: optional(Type.Array(Type.String())),
  tools: optional(Type.Array(ToolSchema)),
  tool_choice: optional(Type.Object({
    type: oneOf('auto', 'any', 'tool', 'none'),
    name: optional(Type.String()),
    disable_parallel_tool_use: optional(Type.Boolean())
  })),
  output_config: optional(Type.Object({ format: optional(ResponseFormatSchema), ...noEffect('effort') })),
  output_format: optional(ResponseFormatSchema, 'The older place of `output_config.format`.'),
  ...noEffect('cache_control')
})

export type WireBlock = Static<typeof BlockSchema>
export type WireMessage = Static<typeof MessageSchema>
export type WireTool = Static<typeof ToolSchema>
export type MessagesRequest = Static<typeof MessagesRequestSchema>
