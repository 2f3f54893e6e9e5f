import { type Static, Type } from 'typebox'
import { conversationFields, sharedFields } from '../common/fields.ts'
import { toolFields } from '../common/openai-tools.ts'
import { MAX_MESSAGES, PartSchema } from '../common/parts.ts'
import { FreeObject, noEffect, oneOf, optional, stringOr } from '../common/schema.ts'

const ToolCallSchema = Type.Object({
  id: optional(Type.String()),
  function: Type.Object({
    name: Type.String(),
    arguments: optional(stringOr(FreeObject), 'JSON text.'),
    ...noEffect('parsed_arguments')
  }),
  ...noEffect('type', 'index')
})

const MessageSchema = Type.Object({
  role: oneOf('system', 'developer', 'user', 'assistant', 'tool'),
  content: optional(stringOr(Type.Array(PartSchema))),
  refusal: optional(Type.String()),
  tool_calls: optional(Type.Array(ToolCallSchema)),
  tool_call_id: optional(Type.String()),
  ...noEffect('name', 'reasoning_content', 'reasoning', 'annotations', 'parsed', 'cache_control')
})

export const ChatRequestSchema = Type.Object({
  messages: Type.Array(MessageSchema, { minItems: 1, maxItems: MAX_MESSAGES }),
  ...conversationFields,
  ...toolFields,
  n: optional(Type.Integer()),
  logprobs: optional(Type.Boolean()),
  top_logprobs: optional(Type.Integer())
})

export const CompletionRequestSchema = Type.Object({
  prompt: Type.Unsafe<string | Array<string | number | number[]>>({
    type: ['string', 'array'],
    minItems: 1,
    items: { type: ['string', 'integer', 'array'], items: Type.Integer() },
    description: 'Raw text, token ids, or a list of either.'
  }),
  ...sharedFields,
  n: optional(Type.Integer()),
  logprobs: optional(Type.Integer(), 'How many alternatives to list for each token.')
})

export const TokenizeRequestSchema = Type.Object({
  ...ChatRequestSchema.properties,
  messages: optional(ChatRequestSchema.properties.messages),
  prompt: optional(Type.String(), 'Raw text, in place of `messages`.'),
  return_pictures: optional(Type.Boolean(), 'Adds a preview of each picture as the model sees it.')
})

export type WireMessage = Static<typeof MessageSchema>
export type ChatRequest = Static<typeof ChatRequestSchema>
export type CompletionRequest = Static<typeof CompletionRequestSchema>
export type TokenizeRequest = Static<typeof TokenizeRequestSchema>
