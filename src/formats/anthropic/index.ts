// Anthropic's Messages API.
import { conversationFields } from '../common/fields.ts'
import type { CountingRoute, Format, GeneratingRoute } from '../types.ts'
import { MessagesEncoder } from './encoder.ts'
import { anthropicError, ErrorSchema } from './error.ts'
import { readMessages } from './request.ts'
import { type MessagesRequest, MessagesRequestSchema } from './request-schema.ts'
import { MessageSchema, TokenCountSchema } from './response-schemas.ts'

const create: GeneratingRoute<MessagesRequest> = {
  url: '/v1/messages',
  name: 'Messages',
  operationId: 'createMessage',
  summary: "Answer a conversation, in Anthropic's API",
  request: MessagesRequestSchema,
  response: MessageSchema,
  defaulted: conversationFields,
  read: readMessages,
  encoder: (request, context) => new MessagesEncoder(request, context)
}

const countTokens: CountingRoute<MessagesRequest> = {
  url: '/v1/messages/count_tokens',
  name: 'CountTokens',
  operationId: 'countMessageTokens',
  summary: "Count a request's tokens, in Anthropic's API",
  request: MessagesRequestSchema,
  response: TokenCountSchema,
  defaulted: conversationFields,
  read: readMessages,
  count: ({ tokenIds }) => ({ input_tokens: tokenIds.length })
}

export const anthropic: Format = {
  routes: [create, countTokens],
  error: { name: 'MessagesErrorResponse', schema: ErrorSchema, body: anthropicError }
}
