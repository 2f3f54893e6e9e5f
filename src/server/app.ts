// The Fastify app, apart from any socket.
import { randomUUID } from 'node:crypto'
import type { IncomingMessage } from 'node:http'
import cors from '@fastify/cors'
import Fastify, { type FastifyInstance, type FastifyReply, type FastifyRequest, LogController } from 'fastify'
import type { Model } from '../chat/types.ts'
import { Budget } from '../memory/budget.ts'
import { browserCheck } from './access.ts'
import { Admission } from './admission.ts'
import { errors } from './errors.ts'
import { Exchange, onClose, record } from './exchange.ts'
import { Health } from './health.ts'
import { Metrics } from './metrics.ts'
import { modelRoutes } from './model-routes.ts'
import { openApiDocument } from './openapi.ts'
import { playground } from './playground/index.ts'
import { sendClientError, sendError } from './send-error.ts'
import { BUDGET_BYTES, DEFAULT_SETTINGS, type ServerSettings, UPLOAD_MILLISECONDS } from './settings.ts'
import { dropSlowReaders } from './slow-readers.ts'

export interface App {
  fastify: FastifyInstance
  health: Health
  admission: Admission
}

/** Longer than the 60 s of common proxies, so that they close an idle connection before we do. */
const KEEP_ALIVE_MILLISECONDS = 75_000

function requestId ({ headers }: IncomingMessage): string {
  const id = headers['x-request-id']
  return typeof id === 'string' && /^[\w.:=-]{1,128}$/.test(id) ? id : randomUUID()
}

function createFastify ({ logLevel, logStream, clientTimeoutSeconds }: ServerSettings): FastifyInstance {
  return Fastify({
    logger: {
      level: logLevel,
      stream: logStream,
      base: undefined,
      formatters: { level: level => ({ level }) },
      timestamp: () => `,"time":"${new Date().toISOString()}"`
    },
    logController: new LogController({ disableRequestLogging: true, requestIdLogLabel: 'request_id' }),
    genReqId: requestId,
    connectionTimeout: clientTimeoutSeconds * 1000,
    keepAliveTimeout: KEEP_ALIVE_MILLISECONDS,
    requestTimeout: UPLOAD_MILLISECONDS,
    forceCloseConnections: true,
    routerOptions: { ignoreTrailingSlash: true, ignoreDuplicateSlashes: true },
    ajv: { customOptions: { coerceTypes: false, removeAdditional: false, allowUnionTypes: true } },
    frameworkErrors: sendError,
    clientErrorHandler: sendClientError
  })
}

function refuseUnknownRoute ({ server, method, url }: FastifyRequest, reply: FastifyReply): never {
  const [path = ''] = url.split('?')
  const allowed = ['GET', 'POST'].find(method => server.hasRoute({ method, url: path }))
  if (!allowed) throw errors.notFound(method, path)
  reply.header('allow', allowed)
  throw errors.methodNotAllowed(path, allowed)
}

export async function buildApp (model: Model, overrides: Partial<ServerSettings> = {}): Promise<App> {
  const settings = { ...DEFAULT_SETTINGS, ...overrides }
  const fastify = createFastify(settings)
  const budget = new Budget(settings.maxQueueBytes ?? BUDGET_BYTES[model.engine.info.device])
  const admission = new Admission(settings, budget)
  const metrics = new Metrics(model, admission, settings)
  const health = new Health(model.engine, settings.stallSeconds)
  const checkBrowser = browserCheck(settings)

  dropSlowReaders(fastify.server, budget, settings.clientTimeoutSeconds)
  health.failed.then(error => {
    fastify.log.fatal({ err: error }, 'engine failed')
    admission.shut(errors.engineFailed())
  })

  fastify.decorateRequest('exchange').decorateRequest('ticket')
  fastify.setErrorHandler(sendError).setNotFoundHandler(refuseUnknownRoute).removeAllContentTypeParsers()
  fastify.addHook('onClose', async () => health.close())
  fastify.addHook('onRequest', (request, reply, done) => {
    request.exchange = new Exchange()
    reply.header('x-request-id', request.id)
    // After the upload, a quiet socket is waiting for the model or is a slow reader's.
    reply.raw.on('timeout', () => request.raw.complete || reply.raw.destroy())
    onClose(request.raw, reply.raw, sent => {
      request.ticket?.close(sent ? undefined : errors.clientLeft())
      record(request, reply, sent, metrics)
    })
    checkBrowser(request.headers, request.socket.localAddress)
    done()
  })

  if (settings.corsOrigins.length > 0) {
    await fastify.register(cors, {
      origin: settings.corsOrigins.includes('*') ? '*' : [...settings.corsOrigins],
      exposedHeaders: ['x-request-id', 'retry-after', 'x-ignored-fields'],
      strictPreflight: false,
      maxAge: 600
    })
  }

  const openApi = openApiDocument(settings.apiKeys.length > 0)
  fastify.get('/openapi.json', () => openApi)
  fastify.get('/metrics', async (_request, reply) => reply.type(metrics.contentType).send(await metrics.render()))
  fastify.get('/health', () => {
    const { problem } = health
    if (problem) throw problem
    return { status: 'ok' }
  })
  await fastify.register(playground)
  await fastify.register(modelRoutes, { model, metrics, settings, admission })
  return { fastify, health, admission }
}
