import { once } from 'node:events'
import { Agent } from 'node:http'
import { connect } from 'node:net'
import { setImmediate, setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { UnavailableError } from '../../src/media/errors.ts'
import { REQUEST_BYTES } from '../../src/server/admission.ts'
import { MIB } from '../../src/server/settings.ts'
import { loadTestModel, serveModel, startServer } from '../helpers/server.ts'
import {
  ask,
  CHAT,
  dataUrl,
  endless,
  flatPng,
  head,
  imageFile,
  parseEvents,
  post,
  rawRequest,
  readMetrics,
  send,
  socketTo,
  until,
  untilIdle,
  untilMetric,
  wire
} from './client.ts'

const model = await loadTestModel(undefined, { maxSequences: 2, maxModelLen: 32768 })
t.setTimeout(300_000)
t.teardown(() => model.close())

async function serve (t, settings = {}, served = model) {
  const server = await serveModel(served, { maxQueueBytes: 256 * MIB, ...settings })
  t.teardown(server.close)
  return server
}

/** A request that stays open until it is left. */
function hold (url, body) {
  const client = new AbortController()
  const response = send(url, body, { signal: client.signal })
  response.catch(() => {})
  return { response, leave: () => client.abort() }
}

/** The model, with its requests kept from their first step until `open` is called. */
function gatedModel () {
  let open
  const gate = new Promise(resolve => { open = resolve })
  const generate = (input, options) => gate.then(() => model.generate(input, options))
  return { open, gated: Object.assign(Object.create(model), { generate }) }
}

t.test('a full queue answers 429, and loses none of those in it', async t => {
  const { gated, open } = gatedModel()
  const { url } = await serve(t, { maxQueue: 2 }, gated)
  const queued = [post(url, ask()), post(url, ask())]
  await untilMetric(url, 'requests_waiting', 2)
  const { status, headers, body } = await post(url, ask('a', [], { stream: true }))
  t.same([status, headers.get('retry-after'), body.error.code], [429, '1', 'queue_full'])
  open()
  t.same(
    (await Promise.all(queued)).map(reply => reply.status),
    [200, 200]
  )
  await untilIdle(url)
})

t.test('a client that leaves stops its work', async t => {
  const { url } = await serve(t)
  const inSpan = { logit_bias: { 489: -100 }, reasoning_mode: 'vision', max_latent_tokens: 1000 }
  const stages = {
    decoding: [endless({ reasoning_mode: 'text' }), stats => stats.running === 1],
    streaming: [endless({ stream: true }), stats => stats.running === 1],
    'in a span': [endless(inSpan), stats => stats.running === 1],
    queued: [endless({ n: 5 }), stats => stats.waiting === 3],
    encoding: [ask('a', [dataUrl(await flatPng(1024, 1024))]), stats => stats.running + stats.waiting === 1]
  }
  for (const [stage, [body, reached]] of Object.entries(stages)) {
    const request = hold(url, body)
    await until(stage, () => reached(model.engine.stats()))
    request.leave()
    await untilIdle(url)
  }

  const uploading = socketTo(url)
  uploading.write(`${head(1000)}{"messages":`)
  await untilMetric(url, 'queue_bytes', REQUEST_BYTES + 12)
  uploading.destroy()
  await untilIdle(url)

  const form = socketTo(url)
  const part = '--b\r\ncontent-disposition: form-data; name="image"; filename="a"\r\n\r\nbytes'
  form.write(head(1000, 'content-type: multipart/form-data; boundary=b\r\n') + part)
  await untilMetric(url, 'queue_bytes', REQUEST_BYTES + part.length)
  form.destroy()
  await untilIdle(url)

  const pipelined = socketTo(url)
  pipelined.write(wire(endless()) + wire(endless({ stream: true })))
  await untilMetric(url, 'requests_running', 2)
  pipelined.destroy()
  await untilIdle(url)

  const metrics = await readMetrics(url)
  t.equal(metrics[`http_responses_total{route="${CHAT}",status="499"}`], 9)
  t.equal(metrics.latent_length_count, 0, 'nothing ran to its end')
})

t.test('a client that never reads holds little, delays nobody and is dropped', async t => {
  const { url, app } = await serve(t, { clientTimeoutSeconds: 1 })
  const accepted = once(app.fastify.server, 'connection')
  const idle = socketTo(url).pause()
  idle.write(wire(endless({ stream: true, logprobs: true, top_logprobs: 20, reasoning_mode: 'text', n: 1 })))
  const [socket] = await accepted
  // Corking stands in for the megabytes that it takes to fill the kernel's buffers.
  await until('the stream has begun', () => socket.bytesWritten > 0)
  socket.cork()
  await until('the stream is stuck', () => socket.writableNeedDrain)
  t.equal((await post(url, ask())).status, 200)
  let most = 0
  await until('the client is dropped', () => {
    most = Math.max(most, socket.writableLength)
    return socket.destroyed
  })
  t.ok(most < 200_000, `${most} bytes were buffered`)
  await untilIdle(url)
  idle.destroy()
})

t.test('the timeout drops a stalled upload, but not a client that waits for the model', async t => {
  const { url } = await serve(t, { clientTimeoutSeconds: 0.3 })
  const waiting = hold(url, endless())
  await untilMetric(url, 'requests_running', 1)
  const stalled = socketTo(url).resume()
  stalled.write(`${head(1000)}{`)
  await once(stalled, 'close')
  t.equal((await readMetrics(url)).requests_running, 1)
  waiting.leave()
  await untilIdle(url)
})

t.test('sizes', async t => {
  const { url } = await serve(t, {
    maxBodyBytes: 2 * MIB,
    maxTextBytes: MIB,
    maxQueueBytes: 6.5625 * MIB
  })
  const tooLarge = { status: 413, body: { error: { code: 'request_too_large', message: /2 MiB/ } } }
  const large = JSON.stringify(ask('a', [dataUrl(Buffer.alloc(12 * MIB))]))
  t.match(await post(url, large), tooLarge)
  const form = new FormData()
  form.set('image', new Blob([Buffer.alloc(3 * MIB)]))
  t.match(await post(url, form), tooLarge)
  const encoded = new Response(form)
  const headers = { 'transfer-encoding': 'chunked', 'content-type': encoded.headers.get('content-type') }
  t.equal((await rawRequest(url + CHAT, { method: 'POST', headers }, await encoded.text())).status, 413)
  t.equal(
    (await rawRequest(url + CHAT, { method: 'POST', headers: { 'transfer-encoding': 'chunked' } }, large)).status,
    413,
    'with no length'
  )
  t.match(await post(url, ask('a'.repeat(MIB))), { status: 413, body: { error: { message: /text.*1 MiB/ } } })

  const eager = socketTo(url)
  eager.write(head(2 ** 40))
  t.match(String(await once(eager, 'data')), /^HTTP\/1.1 413/, 'from the headers alone')
  eager.destroy()
  const deaf = socketTo(url).pause()
  await new Promise(resolve => deaf.write(head(large.length, 'connection: close\r\n') + large, resolve))
  t.match(
    String(await deaf.toArray()),
    /^HTTP\/1.1 413[^]*request_too_large/,
    'to a client that reads only after sending'
  )

  const uploads = [socketTo(url), socketTo(url)]
  for (const upload of uploads) upload.write(head(1.5 * MIB) + ' '.repeat(1.25 * MIB))
  await untilMetric(url, 'queue_bytes', 2.5 * MIB + 2 * REQUEST_BYTES)
  t.equal((await rawRequest(`${url}/health`, {})).status, 200)
  t.equal((await post(url, ask('a', [dataUrl(Buffer.alloc(MIB / 2))]))).status, 429, 'bodies are bounded together')
  const small = ask('a', [dataUrl(await flatPng(512, 512))], { max_tokens: 1 })
  t.equal((await post(url, small)).status, 429, 'and so are the pixels of a small file')
  t.equal((await post(url, ask('a', [dataUrl(imageFile('tiny.png'))]))).status, 200)
  for (const upload of uploads) upload.destroy()
  await untilIdle(url)
  t.equal((await post(url, small)).status, 200)
})

t.test('the rest of a refused upload is thrown away unparsed, and no drain waits for it', async t => {
  const { url, app, close } = await serveModel(model, { maxBodyBytes: MIB })
  let requests = 0
  app.fastify.server.on('request', () => requests++)
  const client = connect({ port: Number(new URL(url).port), host: '127.0.0.1', allowHalfOpen: true })
  t.teardown(() => client.destroy())
  client.write(head(32 * MIB))
  t.match(String(await once(client, 'data')), /^HTTP\/1.1 413[^]*connection: close/)
  await once(client, 'end')
  await close()
  const rest = Buffer.concat([Buffer.alloc(32 * MIB), Buffer.from(wire(ask()))])
  t.notOk(await new Promise(resolve => client.write(rest, resolve)), 'the connection is not reset')
  t.equal(requests, 1)
})

t.test('a short body that is refused early keeps its connection', async t => {
  const { url } = await serve(t, { maxBodyBytes: 1000 })
  const client = socketTo(url)
  t.teardown(() => client.destroy())
  client.write(head(2000))
  t.match(String(await once(client, 'data')), /^HTTP\/1.1 413/)
  client.write(' '.repeat(2000) + wire(ask()))
  t.match(String(await once(client, 'data')), /^HTTP\/1.1 200/)
})

t.test('uploads take a small share of each turn of the event loop, which leaves room for /health', async t => {
  const { url, app } = await serve(t)
  const bytes = Buffer.alloc(2 * MIB)
  const uploads = Array.from({ length: 20 }, () => socketTo(url))
  for (const upload of uploads) upload.write(head(bytes.length + 1), () => upload.write(bytes))
  let most = 0
  for (let seen = 0; seen < uploads.length * bytes.length; seen = app.admission.budget.used) {
    await setImmediate()
    most = Math.max(most, app.admission.budget.used - seen)
  }
  // Each may read one chunk before it is first paused.
  t.ok(most < MIB / 2 + uploads.length * (REQUEST_BYTES + 65536), `at most ${most} bytes in a turn`)
  for (const upload of uploads) upload.destroy()
  await untilIdle(url)
})

t.test('an 8K PNG inline is accepted', async t => {
  const { url } = await serve(t)
  const png = await flatPng(7680, 4320, 0)
  t.ok(png.length > 99e6, 'as large as the noisiest photo')
  t.equal((await post(url, ask('a', [dataUrl(png)], { mm_processor_kwargs: { max_pixels: 16384 } }))).status, 200)
})

t.test('the largest image waits its turn for a full KV pool, and one past the context gets the numbers', async t => {
  const { url, close } = await startServer({ model: { kvCacheTokens: 1104 } })
  t.teardown(close)
  const largest = dataUrl(await flatPng(1024, 1024))
  const filler = await send(url, ask('a', [dataUrl(await flatPng(992, 1024))], { stream: true, max_tokens: null }))
  const [waited] = await Promise.all([post(url, ask('a', [largest], { max_tokens: 2 })), filler.text()])
  t.match(waited, { status: 200, body: { usage: { prompt_tokens_details: { image_tokens: 1024 } } } })
  t.match(await post(url, ask('a', [largest, largest], { stream: true })), {
    status: 400,
    body: { error: { code: 'context_length_exceeded', message: /maximum context length is 1104.* 2048 / } }
  })
})

for (const fault of ['died', 'stalled']) {
  t.test(`an engine that has ${fault} fails health and every request`, async t => {
    let die
    let secondsInStep = 119
    const engine = {
      info: model.engine.info,
      failed: new Promise(resolve => {
        die = resolve
      }),
      stats: () => ({ ...model.engine.stats(), secondsInStep })
    }
    const { url } = await serve(
      t,
      { logLevel: 'silent' },
      { id: model.id, generate: model.generate.bind(model), engine }
    )
    const streamed = await send(url, endless({ stream: true }))
    const whole = post(url, endless())
    await untilMetric(url, 'requests_running', 2)
    if (fault === 'stalled') await sleep(1100)
    t.equal((await rawRequest(`${url}/health`, {})).status, 200, 'a two-minute step is not a stall')
    if (fault === 'died') die(new Error('gone'))
    else secondsInStep = 601
    const failure = { error: { code: 'engine_failed', type: 'server_error' } }
    t.match(parseEvents(await streamed.text()).at(-1), failure)
    t.match(await whole, { status: 503, body: failure })
    t.match(await post(url, ask()), { status: 503, body: failure })
    t.equal((await rawRequest(`${url}/health`, {})).status, 503)
  })
}

t.test('a drain serves what is open or already connected', async t => {
  const { gated, open } = gatedModel()
  const { url, drain } = await serveModel(gated)
  const agent = new Agent({ keepAlive: true })
  await rawRequest(`${url}/health`, { agent })
  const queued = post(url, ask())
  await untilMetric(url, 'requests_waiting', 1)

  const drained = drain({ delaySeconds: 0.5, timeoutSeconds: 60 })
  const [health, late] = await Promise.all([rawRequest(`${url}/health`, {}), rawRequest(`${url}/v1/models`, {})])
  t.same([health.status, late.status], [503, 200], 'during the delay only health fails')
  await until('the port has closed', () =>
    rawRequest(`${url}/health`, {}).then(
      () => false,
      error => error.code === 'ECONNREFUSED'
    )
  )
  const keptAlive = rawRequest(url + CHAT, { agent, method: 'POST' }, JSON.stringify(ask()))
  open()
  t.equal((await queued).status, 200)
  t.match(await keptAlive, { status: 200, headers: { connection: 'close' } })
  await drained
})

t.test('a drain that runs out of time says so', async t => {
  const { url, drain } = await serveModel(model)
  const response = await send(url, endless({ stream: true }))
  const [text] = await Promise.all([response.text(), drain({ delaySeconds: 0, timeoutSeconds: 0.05 })])
  t.match(parseEvents(text).at(-1), { error: { code: 'shutting_down' } })
})

t.test('a drain does not wait for a pipelined reply that was abandoned', async t => {
  const { url, drain } = await serveModel(model)
  const pipelined = socketTo(url)
  pipelined.write(wire(endless()) + wire(endless()))
  await untilMetric(url, 'requests_running', 2)
  pipelined.destroy()
  const idle = socketTo(url)
  await once(idle, 'connect')
  await t.resolves(drain({ delaySeconds: 0, timeoutSeconds: 86_400 }))
})

t.test("a lack of memory or of files is the host's fault, and is named", async t => {
  const faults = [
    ['out_of_memory', () => new ArrayBuffer(2 ** 52)],
    ['out_of_memory', () => { throw new UnavailableError('No memory for the picture.', 'out_of_memory') }],
    ['out_of_file_descriptors', () => { throw Object.assign(new Error('open'), { code: 'EMFILE' }) }]
  ]
  for (const [code, generate] of faults) {
    const { url } = await serve(t, {}, Object.assign(Object.create(model), { generate }))
    t.match(await post(url, ask()), { status: 503, body: { error: { code } } })
  }
})

t.test('a burst of connections is accepted many to a turn of the event loop, and served', async t => {
  const { url, app } = await serve(t)
  let accepted = 0
  app.fastify.server.on('connection', () => accepted++)
  const replies = Array.from({ length: 100 }, () => rawRequest(`${url}/health`, {}))
  const seen = new Set()
  while (!seen.add(accepted).has(replies.length)) await setImmediate()
  t.ok(seen.size < 20, `in ${seen.size} turns`)
  t.ok((await Promise.all(replies)).every(reply => reply.status === 200))
})

t.test('replies that together outgrow the budget pause, and all finish', async t => {
  const { url, app: { admission: { budget } } } = await serve(t, { maxQueueBytes: MIB })
  const grow = t.capture(budget, 'grow', budget.grow)
  const request = endless({ max_tokens: 400, logprobs: true, top_logprobs: 20, reasoning_mode: 'text' })
  const replies = await Promise.all(Array.from({ length: 6 }, () => post(url, request)))
  t.same(replies.map(({ body }) => body.usage?.completion_tokens), Array(6).fill(400))
  t.ok(grow().some(call => call.returned instanceof Promise))
  await untilIdle(url)
})
