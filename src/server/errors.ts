// The catalogue of errors: what each means, its status and its words. send-error.ts puts them on the wire.
import type { FastifyError, FastifySchemaValidationError } from 'fastify'
import { InputError } from '../input-error.ts'
import { UnavailableError } from '../media/errors.ts'
import { MIB } from './settings.ts'

const NO_MEMORY_CODES = new Set(['ENOMEM', 'ERR_MEMORY_ALLOCATION_FAILED'])

export class ApiError extends Error {
  readonly status: number
  readonly code: string
  readonly param: string | undefined

  constructor (status: number, code: string, message: string, param?: string) {
    // A stack would keep a refused upload's buffers alive, and is the dearest part of a 429.
    const { stackTraceLimit } = Error
    Error.stackTraceLimit = 0
    super(message)
    Error.stackTraceLimit = stackTraceLimit
    this.status = status
    this.code = code
    this.param = param
  }

  get headers (): Record<string, string> {
    if (this.status === 401) return { 'www-authenticate': 'Bearer' }
    return this.status === 429 || this.status === 503 ? { 'retry-after': '1' } : {}
  }
}

const size = (bytes: number): string => (bytes >= MIB ? `${+(bytes / MIB).toFixed(1)} MiB` : `${bytes} bytes`)

export const errors = {
  invalidJson: (what: string, cause: string) =>
    new ApiError(400, 'invalid_json', `${what} is not valid JSON: ${cause}`),
  jsonTooComplex: (excess: string, param?: string) =>
    new ApiError(
      400,
      'json_too_complex',
      `The request's JSON has ${excess}${param ? `, a limit that it passes in \`${param}\`` : ''}.`,
      param
    ),
  invalidEncoding: (what: string) => new ApiError(400, 'invalid_encoding', `${what} is not UTF-8 text.`),
  invalidForm: (cause: string, param?: string) =>
    new ApiError(400, 'invalid_form', `The multipart form cannot be used: ${cause}.`, param),
  invalidImageUrl: (source: string, cause: string) =>
    new ApiError(400, 'invalid_image_url', `${source}: ${cause}.`, source),
  imageAddressRefused: (source: string) =>
    new ApiError(
      400,
      'image_address_refused',
      `${source}: the URL leads to a private, loopback or link-local address. Send the image as a data URL, ` +
        'or start the server with --allow-private-image-urls.',
      source
    ),
  imageFetchFailed: (source: string, cause: string) =>
    new ApiError(400, 'image_fetch_failed', `${source}: the image could not be fetched: ${cause}.`, source),
  tooManyChoices: (count: number, limit: number) =>
    new ApiError(400, 'invalid_value', `\`n\` asks for ${count} choices in all, and the limit is ${limit}.`, 'n'),
  malformedHttp: () => new ApiError(400, 'invalid_request', 'The request is not valid HTTP.'),
  invalidApiKey: () =>
    new ApiError(401, 'invalid_api_key', 'The API key is missing or wrong. Send it as "Authorization: Bearer KEY".'),
  originRefused: () =>
    new ApiError(
      403,
      'origin_not_allowed',
      'Pages on another origin may not use this server. Allow the origin with --cors-origin, ' +
        'or have your proxy pass on the Host header.'
    ),
  hostRefused: () =>
    new ApiError(
      403,
      'host_not_allowed',
      'A server without an API key does not answer to this host name. Add it with --allowed-host, or set --api-key.'
    ),
  notFound: (method: string, path: string) =>
    new ApiError(404, 'not_found', `There is no ${method} ${path}. The routes are listed in /openapi.json.`),
  modelNotFound: (name: string, served: readonly string[]) =>
    new ApiError(
      404,
      'model_not_found',
      `The model \`${name.slice(0, 200)}\` does not exist. This server has \`${served.join('`, `')}\`.`,
      'model'
    ),
  methodNotAllowed: (path: string, allowed: string) =>
    new ApiError(405, 'method_not_allowed', `${path} takes ${allowed}.`),
  requestTimeout: () => new ApiError(408, 'request_timeout', 'The request did not arrive in time.'),
  bodyTooLarge: (limit: number) =>
    new ApiError(413, 'request_too_large', `The request and its images are over the limit of ${size(limit)}.`),
  textTooLarge: (limit: number) =>
    new ApiError(413, 'request_too_large', `The request's text, images aside, is over the limit of ${size(limit)}.`),
  compressedBody: () => new ApiError(415, 'unsupported_content_encoding', 'Send the body without Content-Encoding.'),
  queueFull: (limit: number) =>
    new ApiError(429, 'queue_full', `The queue of ${limit} requests is full. Try again shortly.`),
  budgetFull: (limit: number) =>
    new ApiError(
      429,
      'queue_full',
      `Open requests already fill the ${size(limit)} set aside for them. Try again shortly.`
    ),
  headersTooLarge: () => new ApiError(431, 'headers_too_large', "The request's headers are too large."),
  /** Never sent, but logged and counted, under nginx's status. */
  clientLeft: () => new ApiError(499, 'client_closed_request', 'The client closed the connection.'),
  internal: () =>
    new ApiError(500, 'internal_error', 'The server failed. Its log has the cause, under the request id.'),
  outOfMemory: () => new ApiError(503, 'out_of_memory', 'The server has run out of memory. Try again shortly.'),
  outOfFiles: () =>
    new ApiError(503, 'out_of_file_descriptors', 'The server has run out of file descriptors. Try again shortly.'),
  engineFailed: () =>
    new ApiError(503, 'engine_failed', 'The engine has died or stalled, and the server is stopping.'),
  shuttingDown: () => new ApiError(503, 'shutting_down', 'The server is shutting down.')
}

/** `/messages/0/content` becomes `messages[0].content`. */
function fieldPath (pointer: string): string {
  return pointer
    .replace(/\/(\d+)(?=\/|$)/g, '[$1]')
    .replaceAll('/', '.')
    .slice(1)
}

function schemaError ({ keyword, instancePath, params, message }: FastifySchemaValidationError): ApiError {
  if (keyword === 'required') {
    const param = fieldPath(`${instancePath}/${String(params.missingProperty)}`)
    return new ApiError(400, 'missing_required_parameter', `\`${param}\` is required.`, param)
  }
  if (instancePath === '') return new ApiError(400, 'invalid_type', 'The body must be a JSON object.')
  const param = fieldPath(instancePath)
  const list = (values: unknown): string =>
    [values]
      .flat()
      .filter(value => value !== null && value !== 'null')
      .join(' or ')
  if (keyword === 'type') {
    return new ApiError(400, 'invalid_type', `\`${param}\` must be of type ${list(params.type)}.`, param)
  }
  const rule = keyword === 'enum' ? `must be ${list(params.allowedValues)}` : message
  return new ApiError(400, 'invalid_value', `\`${param}\` ${rule}.`, param)
}

/** The layers below raise InputError for the caller's faults, and UnavailableError or the system's own for the host's. */
export function toApiError (error: unknown): ApiError {
  if (error instanceof ApiError) return error
  if (error instanceof InputError) return new ApiError(400, error.code, error.message, error.param)
  if (error instanceof UnavailableError) return new ApiError(503, error.code, error.message)
  const { validation, statusCode = 500, code, message } = error as FastifyError
  if (code === 'EMFILE' || code === 'ENFILE') return errors.outOfFiles()
  if (NO_MEMORY_CODES.has(code) || message === 'Array buffer allocation failed') return errors.outOfMemory()
  if (validation?.[0]) return schemaError(validation[0])
  return statusCode < 500 ? new ApiError(statusCode, 'invalid_request', message) : errors.internal()
}
