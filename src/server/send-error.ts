// Ends a request with one of errors.ts's errors, in its route's shape, whatever state the connection is in.
import { STATUS_CODES } from 'node:http'
import type { Socket } from 'node:net'
import type { FastifyReply, FastifyRequest } from 'fastify'
import { openAiError } from '../formats/common/openai-error.ts'
import { FORMATS } from '../formats/index.ts'
import { ApiError, errors, toApiError } from './errors.ts'
import { lingerOn } from './lingering-close.ts'
import { FREE_BYTES } from './read-pacer.ts'

const JSON_TYPE = 'application/json; charset=utf-8'

/** Notes why a request failed, and stops its work. */
export function fail (request: FastifyRequest, cause: unknown): ApiError {
  // Both are unset for a request refused before its hooks ran.
  const { ticket, exchange } = request as Partial<FastifyRequest>
  const error = toApiError(ticket?.signal.aborted ? ticket.signal.reason : cause)
  if (error.status === 500) request.log.error({ err: cause }, 'request failed')
  else if (error.status === 503 && !(cause instanceof ApiError)) request.log.warn({ err: cause }, 'request failed')
  if (exchange) exchange.error = error
  ticket?.close(error)
  return error
}

function errorBody (url: string, error: ApiError): object {
  const format = FORMATS.find(({ routes }) => routes.some(route => url.startsWith(route.url)))
  return format?.error.body(error) ?? openAiError(error)
}

export function sendError (cause: unknown, request: FastifyRequest, reply: FastifyReply): void {
  const error = fail(request, request.raw.readableAborted ? errors.clientLeft() : cause)
  const body = JSON.stringify(errorBody(request.routeOptions.url ?? request.url, error))
  if (request.raw.complete === false) {
    const { 'content-length': length = 0, 'transfer-encoding': chunked } = request.headers
    // A short body can be read to its end, and its connection used again. Fastify would close it after any fault.
    if (chunked === undefined && Number(length) <= FREE_BYTES && reply.raw.shouldKeepAlive) {
      reply.removeHeader('connection')
    } else {
      reply.header('connection', 'close')
      lingerOn(request.raw.socket)
    }
  }
  reply.code(error.status).headers(error.headers).type(JSON_TYPE).send(body)
}

/** For faults that Node's HTTP parser finds, where there is no request to reply to. */
export function sendClientError ({ code }: NodeJS.ErrnoException, socket: Socket): void {
  if (socket.writable && socket.bytesWritten === 0) {
    const error =
      code === 'HPE_HEADER_OVERFLOW'
        ? errors.headersTooLarge()
        : code === 'ERR_HTTP_REQUEST_TIMEOUT'
          ? errors.requestTimeout()
          : errors.malformedHttp()
    socket.write(
      `HTTP/1.1 ${error.status} ${STATUS_CODES[error.status]}\r\ncontent-type: ${JSON_TYPE}\r\nconnection: close\r\n\r\n` +
        JSON.stringify(openAiError(error))
    )
  }
  socket.destroy()
}
