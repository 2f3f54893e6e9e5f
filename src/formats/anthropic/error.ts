import { type Static, Type } from 'typebox'
import { oneOf, orNull } from '../common/schema.ts'
import type { Failure } from '../types.ts'

const TYPES: Record<number, string> = {
  401: 'authentication_error',
  403: 'permission_error',
  404: 'not_found_error',
  413: 'request_too_large',
  429: 'rate_limit_error',
  500: 'api_error',
  503: 'overloaded_error'
}

export const ErrorSchema = Type.Object({
  type: oneOf('error'),
  error: Type.Object({ type: Type.String(), message: Type.String(), param: orNull(Type.String()), code: Type.String() })
})

/** Anthropic's shape, with our `param` and `code` added. */
export function anthropicError ({ status, message, param, code }: Failure): Static<typeof ErrorSchema> {
  return { type: 'error', error: { type: TYPES[status] ?? 'invalid_request_error', message, param: param ?? null, code } }
}
