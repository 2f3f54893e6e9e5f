// OpenAI's Chat Completions and raw completions, with vLLM's /tokenize.
import { samplingFields } from '../common/fields.ts'
import { deferredBase64, deferredNumbers, type Lazy } from '../common/json-pieces.ts'
import { OPENAI_ERROR } from '../common/openai-error.ts'
import type { CountingRoute, Format, GeneratingRoute } from '../types.ts'
import { ChatEncoder } from './chat-encoder.ts'
import { CompletionEncoder } from './completion-encoder.ts'
import {
  type ChatRequest,
  ChatRequestSchema,
  type CompletionRequest,
  CompletionRequestSchema,
  type TokenizeRequest,
  TokenizeRequestSchema
} from './request-schemas.ts'
import { readChat, readCompletion, readTokenize } from './requests.ts'
import { ChatResponseSchema, CompletionResponseSchema, type TokenizeResponse, TokenizeResponseSchema } from './response-schemas.ts'

const chat: GeneratingRoute<ChatRequest> = {
  url: '/v1/chat/completions',
  name: 'Chat',
  operationId: 'createChatCompletion',
  summary: 'Answer a conversation',
  request: ChatRequestSchema,
  response: ChatResponseSchema,
  defaulted: ChatRequestSchema.properties,
  takesForm: true,
  read: readChat,
  encoder: (request, context) => new ChatEncoder(request, context)
}

const completions: GeneratingRoute<CompletionRequest> = {
  url: '/v1/completions',
  name: 'Completion',
  operationId: 'createCompletion',
  summary: 'Continue raw text',
  request: CompletionRequestSchema,
  response: CompletionResponseSchema,
  defaulted: samplingFields,
  read: readCompletion,
  encoder: (request, context) => new CompletionEncoder(request, context)
}

const tokenize: CountingRoute<TokenizeRequest> = {
  url: '/tokenize',
  name: 'Tokenize',
  operationId: 'tokenize',
  summary: "Count a request's tokens, images included",
  request: TokenizeRequestSchema,
  response: TokenizeResponseSchema,
  defaulted: ChatRequestSchema.properties,
  takesForm: true,
  read: readTokenize,
  count: ({ tokenIds, imageTokens, pictures }, maxModelLen): Lazy<TokenizeResponse> => ({
    count: tokenIds.length,
    image_tokens: imageTokens,
    max_model_len: maxModelLen,
    tokens: deferredNumbers(tokenIds),
    pictures: pictures?.map(({ jpeg, ...picture }) => ({ ...picture, url: deferredBase64(jpeg, 'data:image/jpeg;base64,') }))
  })
}

export const openai: Format = { routes: [chat, completions, tokenize], error: OPENAI_ERROR }
