// The routes that use the model, and so need a key.
import type { Readable } from 'node:stream'
import multipart from '@fastify/multipart'
import type { FastifyInstance, FastifyReply, FastifyRequest, onRequestHookHandler } from 'fastify'
import type { Input } from '../chat/types.ts'
import { fingerprintWith } from '../checkpoint/fingerprint.ts'
import { withDefaults } from '../formats/common/defaults.ts'
import type { SharedFields } from '../formats/common/fields.ts'
import { MediaLinks } from '../formats/common/parts.ts'
import { fieldList, ignoredFields } from '../formats/common/unknown-fields.ts'
import { FORMATS } from '../formats/index.ts'
import { checkDefaultRequest } from '../formats/openai/default-request.ts'
import type { ModelList } from '../formats/openai/response-schemas.ts'
import type { AnyRoute, Job } from '../formats/types.ts'
import { keyCheck } from './access.ts'
import type { Admission } from './admission.ts'
import { errors } from './errors.ts'
import { formRequest } from './form-body.ts'
import { generate, type Services } from './generation.ts'
import { ImageFetcher } from './image-fetcher.ts'
import { parseBody } from './json-body.ts'
import { sendJson } from './reply-writer.ts'
import type { ServerSettings } from './settings.ts'
import { awaitStart } from './turns.ts'
import { readAll } from './upload.ts'

interface Options extends Pick<Services, 'model' | 'metrics'> {
  settings: ServerSettings
  admission: Admission
}

const declaredBytes = (request: FastifyRequest): number => Number(request.headers['content-length'] ?? 0)

async function addBodyParsers (app: FastifyInstance): Promise<void> {
  await app.register(multipart)
  app.addHook('preValidation', async request => {
    if (request.isMultipart()) request.body = await formRequest(request)
  })
  // Anything else is JSON, whatever it is called: `curl -d` calls it a form.
  app.addContentTypeParser('*', async (request: FastifyRequest, payload: Readable) => {
    const body = await readAll(payload, declaredBytes(request), request.ticket, request.ticket.signal)
    return await parseBody(body, 'The body', request)
  })
}

export async function modelRoutes (app: FastifyInstance, { settings, admission, model, metrics }: Options): Promise<void> {
  const { servedNames, defaultRequest, maxPixels } = settings
  const { maxModelLen, maxSequences } = model.engine.info
  const identity = {
    model: servedNames[0] ?? model.id,
    fingerprint: fingerprintWith(model.fingerprint, { defaultRequest, maxPixels })
  }
  const services = { model, metrics, identity }
  const scopeOf = keyCheck(settings.apiKeys)
  if (defaultRequest) await checkDefaultRequest(defaultRequest, model)
  const fetcher = new ImageFetcher(settings)

  const admit: onRequestHookHandler = (request, _reply, done) => {
    if ((request.headers['content-encoding'] ?? 'identity') !== 'identity') throw errors.compressedBody()
    request.ticket = admission.admit(declaredBytes(request))
    done()
  }

  function checkModelName (name: string | null | undefined): void {
    if (name && servedNames.length > 0 && !servedNames.includes(name)) throw errors.modelNotFound(name, servedNames)
  }

  /** No file is fetched or decoded until the whole request has passed its format's checks. */
  async function readJob (route: AnyRoute, body: SharedFields, { exchange, ticket }: FastifyRequest): Promise<Job> {
    const { attachments } = exchange
    const links = new MediaLinks({
      load: async (url, source) => await (attachments.take(url) ?? fetcher.fetch(url, source, ticket)),
      text: value => attachments.text(value)
    })
    const job = route.read(body as never, links)
    const { options } = job
    ticket.enqueue()
    await links.load(settings.maxImages, options.names?.messages ?? 'messages')
    options.signal = ticket.signal
    options.account = ticket
    options.cacheScope = exchange.cacheScope(body.cache_salt)
    return job
  }

  async function serve (route: AnyRoute, request: FastifyRequest, reply: FastifyReply): Promise<void> {
    const sent = request.body as SharedFields & { n?: unknown }
    await awaitStart(request.ticket.receivedBytes * (typeof sent.n === 'number' ? sent.n : 1))
    checkModelName(sent.model)
    const ignored = ignoredFields(route.request, sent)
    if (ignored.length > 0) reply.header('x-ignored-fields', fieldList(ignored))
    const body = defaultRequest ? withDefaults(sent, defaultRequest, route.defaulted) : sent
    const job = await readJob(route, body, request)
    if ('encoder' in route) {
      await generate(reply, services, job, { stream: body.stream === true, encoder: context => route.encoder(body as never, context) })
    } else {
      const { minPixels, maxPixels, fps, thinking, returnPictures, cacheScope, signal, account, names } = job.options
      const options = { minPixels, maxPixels, fps, thinking, returnPictures, cacheScope, signal, account, names }
      await sendJson(reply, route.count(await model.tokenize(job.inputs[0] as Input, options), maxModelLen))
    }
  }

  await addBodyParsers(app)
  app.addHook('onClose', () => fetcher.close())
  app.addHook('onRequest', (request, _reply, done) => {
    request.exchange.scope = scopeOf(request.headers)
    done()
  })

  for (const route of FORMATS.flatMap(format => format.routes)) {
    app.post(route.url, { schema: { body: route.request }, onRequest: admit }, async (request, reply) => {
      await serve(route, request, reply)
      return reply
    })
  }

  const card: ModelList['data'][number] = {
    id: identity.model,
    object: 'model',
    created: Math.floor(Date.now() / 1000),
    owned_by: 'swimbird',
    root: model.root,
    max_model_len: maxModelLen,
    max_sequences: maxSequences,
    fingerprint: identity.fingerprint
  }
  app.get('/v1/models', (): ModelList => ({ object: 'list', data: [card] }))
  app.get<{ Params: { '*': string } }>('/v1/models/*', ({ params }) => {
    checkModelName(params['*'])
    return card
  })
}
