// What the server knows about one request, from its headers to its last byte.
import type { IncomingMessage, ServerResponse } from 'node:http'
import type { FastifyReply, FastifyRequest } from 'fastify'
import type { Usage } from '../formats/common/usage.ts'
import type { Ticket } from './admission.ts'
import { Attachments } from './attachments.ts'
import { type ApiError, errors } from './errors.ts'
import type { Metrics } from './metrics.ts'

declare module 'fastify' {
  interface FastifyRequest {
    exchange: Exchange
    /** On routes that use the model. */
    ticket: Ticket
  }
}

/** Polled all day, so logged only at the debug level. */
const QUIET_ROUTES = new Set(['/health', '/metrics'])
const LONGEST_PARAM = 128

export class Exchange {
  readonly #start = performance.now()
  readonly attachments = new Attachments()
  /** Names the caller's API key. */
  scope = ''
  error: ApiError | undefined
  firstTokenSeconds: number | undefined
  usage: Usage | undefined
  modes: string[] | undefined

  cacheScope (salt?: string | null): string {
    return `${this.scope}/${salt ?? ''}`
  }

  get seconds (): number {
    return (performance.now() - this.#start) / 1000
  }
}

/** Calls back once, when the reply has been sent or can no longer be. */
export function onClose (request: IncomingMessage, response: ServerResponse, callback: (sent: boolean) => void): void {
  // A pipelined reply that still waits for its socket is not told when that closes.
  const socket = response.socket ? undefined : request.socket.setMaxListeners(0)
  let sent = false
  let isOpen = true
  const close = (): void => {
    // Once the reply has been given the socket, one emit can reach this twice.
    if (!isOpen) return
    isOpen = false
    socket?.off('close', close)
    response.off('close', close)
    callback(sent)
  }
  socket?.on('close', close)
  response.on('finish', () => { sent = true }).on('close', close)
}

/** Logs and counts a request. Messages and URLs can quote what the user sent, so they are left out. */
export function record (request: FastifyRequest, reply: FastifyReply, sent: boolean, metrics: Metrics): void {
  const { exchange } = request
  const error = exchange.error ?? (sent ? undefined : errors.clientLeft())
  const status = error?.status ?? reply.statusCode
  const route = request.routeOptions.url ?? 'unknown'
  const milliseconds = (seconds?: number): number | undefined => seconds && Math.round(seconds * 1e4) / 10
  metrics.responses.labels(route, String(status)).inc()
  request.log[QUIET_ROUTES.has(route) ? 'debug' : 'info']({
    method: request.method,
    route,
    status,
    code: error?.code,
    param: error?.param?.slice(0, LONGEST_PARAM),
    key: exchange.scope || undefined,
    duration_ms: milliseconds(exchange.seconds),
    first_token_ms: milliseconds(exchange.firstTokenSeconds),
    usage: exchange.usage,
    reasoning_modes: exchange.modes
  }, 'request')
}
