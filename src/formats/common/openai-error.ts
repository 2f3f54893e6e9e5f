// OpenAI's error shape: that of its two APIs, and of every route that belongs to no format.
import { type Static, Type } from 'typebox'
import type { Failure, Format } from '../types.ts'
import { orNull } from './schema.ts'

const TYPES: Record<number, string> = {
  401: 'authentication_error',
  403: 'permission_error',
  429: 'rate_limit_error',
  500: 'server_error',
  503: 'server_error'
}

const ErrorResponseSchema = Type.Object({
  error: Type.Object({ message: Type.String(), type: Type.String(), param: orNull(Type.String()), code: Type.String() })
})
export type ErrorResponse = Static<typeof ErrorResponseSchema>

export function openAiError ({ status, message, param, code }: Failure): ErrorResponse {
  return { error: { message, type: TYPES[status] ?? 'invalid_request_error', param: param ?? null, code } }
}

export const OPENAI_ERROR: Format['error'] = { name: 'ErrorResponse', schema: ErrorResponseSchema, body: openAiError }
