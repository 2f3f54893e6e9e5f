// OpenAI's Responses API, without its storage.
import { conversationFields } from '../common/fields.ts'
import { OPENAI_ERROR } from '../common/openai-error.ts'
import type { Format, GeneratingRoute } from '../types.ts'
import { ResponsesEncoder } from './encoder.ts'
import { readResponses, type ResponsesRequest, ResponsesRequestSchema } from './request.ts'
import { ResponseSchema } from './response-schema.ts'

const create: GeneratingRoute<ResponsesRequest> = {
  url: '/v1/responses',
  name: 'Responses',
  operationId: 'createResponse',
  summary: "Answer a conversation, in OpenAI's Responses API",
  request: ResponsesRequestSchema,
  response: ResponseSchema,
  defaulted: conversationFields,
  read: readResponses,
  encoder: (request, context) => new ResponsesEncoder(request, context)
}

export const responses: Format = { routes: [create], error: OPENAI_ERROR }
