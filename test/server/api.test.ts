import { Compile } from 'typebox/compile'
import t from 'tap'
import { startServer } from '../helpers/server.ts'
import { ask, CHAT, dataUrl, flatPng, imageFile, post, readMetrics, send, stream } from './client.ts'

const logs = []
const { url, model, app, close } = await startServer({
  logLevel: 'info',
  logStream: { write: line => logs.push(line) }
})
t.setTimeout(300_000)
t.teardown(close)

const exact = imageFile('exact.png')
const tall = imageFile('tall.png')
const pictured = (fields = {}) => ask(undefined, [dataUrl(exact)], fields)
const getJson = async path => (await fetch(url + path)).json()
const openApi = await getJson('/openapi.json')
const fits = (name, body) => Compile(openApi.components.schemas[name]).Check(body)
const floats = base64 => new Float32Array(Uint8Array.from(Buffer.from(base64, 'base64')).buffer)

t.test('a whole reply', async t => {
  const { status, body } = await post(
    url,
    pictured({
      model: 'gpt-4o',
      logprobs: true,
      top_logprobs: 2,
      return_token_ids: true,
      return_latents: true,
      return_latent_maps: true
    })
  )
  t.equal(status, 200)
  t.ok(fits('ChatResponse', body), 'fits the published schema')
  t.match(body, { object: 'chat.completion', model: model.id, id: /^chatcmpl-/ })
  const [choice] = body.choices
  const spans = choice.trace.filter(segment => segment.type === 'latent')
  t.same(
    spans.map(span => [span.length, span.stopped_by, floats(span.vectors).length]),
    [
      [4, 'model', 512],
      [5, 'max_tokens', 640]
    ]
  )
  t.match(body.usage, {
    prompt_tokens: 63,
    completion_tokens: 14,
    total_tokens: 77,
    completion_tokens_details: { latent_tokens: 9 }
  })
  const [{ rows, columns, similarity }] = spans[0].maps
  t.same([rows * columns, similarity.length], Array(2).fill(body.usage.prompt_tokens_details.image_tokens))
  t.ok(similarity.every(value => Math.abs(value) <= 1) && new Set(similarity).size > 1)
  for (const entry of choice.logprobs.content) {
    t.same([entry.top_logprobs.length, entry.top_logprobs[0].logprob], [2, entry.logprob])
  }
})

t.test('a stream adds up to the whole reply', async t => {
  const request = pictured({
    n: 3,
    temperature: 1,
    seed: 5,
    max_tokens: 40,
    logprobs: true,
    return_token_ids: true,
    return_latents: true,
    stream_options: { include_usage: true }
  })
  const { body: whole } = await post(url, request)
  const events = await stream(url, request)
  t.equal(events.pop(), '[DONE]')
  t.match(events.pop(), { choices: { length: 0 }, usage: { completion_tokens: whole.usage.completion_tokens } })
  t.same(
    events.filter(event => event.prompt_token_ids),
    [events[0]]
  )
  t.same(events[0].prompt_token_ids, whole.prompt_token_ids)
  t.equal(new Set(whole.choices.map(choice => String(choice.token_ids))).size, 3, 'the samples differ')
  for (const { index, message, logprobs, token_ids: ids, ...outcome } of whole.choices) {
    const chunks = events.flatMap(event => event.choices).filter(chunk => chunk.index === index)
    const joined = field => chunks.map(chunk => chunk.delta[field] ?? '').join('')
    t.same(
      { role: joined('role'), content: joined('content'), refusal: null, reasoning_content: joined('reasoning_content') },
      message
    )
    t.same(
      chunks.flatMap(chunk => chunk.token_ids ?? []),
      ids
    )
    t.same(
      chunks.flatMap(chunk => chunk.logprobs?.content ?? []),
      logprobs.content
    )
    t.same(
      chunks.filter(chunk => chunk.finish_reason),
      [{ index, delta: {}, logprobs: null, ...outcome }]
    )
    const progress = outcome.trace
      .filter(segment => segment.type === 'latent')
      .flatMap(({ length }, span) => Array.from({ length }, (_, i) => [{}, { span, length: i + 1 }]))
    t.same(
      chunks.filter(chunk => chunk.latent).map(chunk => [chunk.delta, chunk.latent]),
      progress
    )
  }
})

t.test('each field reaches the model', async t => {
  const reply = async fields => (await post(url, pictured({ return_token_ids: true, ...fields }))).body
  const tokens = async fields => (await reply(fields)).choices[0].token_ids
  const greedy = await tokens({})
  const hot = { temperature: 2, top_k: -1, top_p: 1, seed: 1 }
  t.notSame(await tokens(hot), greedy)
  t.same(await tokens(hot), await tokens(hot))
  t.notSame(await tokens(hot), await tokens({ ...hot, seed: 2 }))
  for (const narrow of [{ top_k: 1 }, { top_p: 1e-6 }, { min_p: 1 }]) {
    t.same(await tokens({ ...hot, ...narrow }), greedy)
  }
  const text = { reasoning_mode: 'text', ignore_eos: true, max_tokens: 60 }
  for (const penalty of [{ presence_penalty: -2 }, { frequency_penalty: -2 }, { repetition_penalty: 0.5 }]) {
    t.notSame(await tokens({ ...text, ...penalty }), await tokens(text), Object.keys(penalty)[0])
  }
  const stopping = { logit_bias: { 482: 100 }, reasoning_mode: 'text' }
  t.same(await tokens(stopping), [482])
  t.equal((await tokens({ ...stopping, min_tokens: 3 })).length, 4)
  t.equal((await tokens({ ...stopping, ignore_eos: true, max_completion_tokens: 5 })).length, 5)
  t.match((await reply({ reasoning_mode: 'text' })).choices[0], { reasoning_mode: 'text', latent_length: 0 })
  t.match((await reply({ reasoning_mode: 'vision', max_latent_tokens: 1 })).choices[0], {
    reasoning_mode: 'vision',
    latent_length: 1
  })
  t.equal(
    (await reply({ mm_processor_kwargs: { min_pixels: 1024, max_pixels: 1024 } })).usage.prompt_tokens_details
      .image_tokens,
    1
  )
  const { content } = (await reply(text)).choices[0].message
  const stop = content.match(/[a-z]{3,}/g).at(-1)
  const [stopped] = (await reply({ ...text, stop })).choices
  t.same([stopped.finish_reason, stopped.message.content], ['stop', content.slice(0, content.indexOf(stop))])
})

t.test('requests written in other ways get the same prompt', async t => {
  const prompt = async (body, options = {}) => (await post(url, body, { path: '/tokenize', ...options })).body.tokens
  const turns = (role, content, last) => ({
    messages: [
      { role, content: 'be brief' },
      { role: 'assistant', content },
      { role: 'user', content: last }
    ]
  })
  const clean = turns('system', '', 'a\uFFFD')
  const expected = await prompt(clean)
  t.ok(expected.length > 10)
  t.same(await prompt(turns('developer', null, [{ type: 'text', text: 'a\uD83D' }])), expected)
  t.same(await prompt(`\uFEFF${JSON.stringify(clean)}\r\n`), expected, 'a BOM, as text/plain')
  t.same(
    await prompt(JSON.stringify(clean), { headers: { 'content-type': 'application/x-www-form-urlencoded' } }),
    expected
  )
  t.same(await prompt(Buffer.from(JSON.stringify(clean))), expected, 'with no type')

  const nulls = Object.fromEntries(
    Object.keys(openApi.components.schemas.ChatRequest.properties).map(name => [name, null])
  )
  const harmless = {
    tools: [],
    tool_choice: 'none',
    stop: '',
    response_format: { type: 'text' },
    user: 'x',
    made_up: {},
    audio: null
  }
  t.equal((await post(url, { ...nulls, ...harmless, ...ask() })).status, 200, 'nulls and unknown fields')
})

t.test('every way to send a picture gets the same answer', async t => {
  const fields = { logprobs: true, temperature: 0, max_tokens: 6 }
  const answer = async body => (await post(url, body)).body.choices
  const form = entries => {
    const data = new FormData()
    for (const [name, value] of entries) data.append(name, Buffer.isBuffer(value) ? new Blob([value]) : String(value))
    return data
  }
  const expected = await answer(ask('où est 42?', [dataUrl(exact), dataUrl(tall)], fields))
  t.ok(expected[0].logprobs.content.length)
  t.notSame(await answer(ask('où est 42?', [dataUrl(tall), dataUrl(exact)], fields)), expected, 'order matters')
  const images = [
    ['image', exact],
    ['image', tall]
  ]
  const request = JSON.stringify(ask('où est 42?', [], fields))
  const loose = [`data:;base64,${exact.toString('base64').replace(/.{64}/g, '$&\n')}`, tall.toString('base64url')]
  const low = [exact, tall].map(bytes => ({ type: 'image_url', image_url: { url: dataUrl(bytes), detail: 'low' } }))
  const ways = {
    'loose base64': ask('où est 42?', loose, fields),
    'detail: low': {
      ...fields,
      messages: [{ role: 'user', content: [...low, { type: 'text', text: 'où est 42?' }] }]
    },
    'a form with a prompt': form([['prompt', 'où est 42?'], ...images, ...Object.entries(fields), ['stop', '64646']]),
    'a form with a request': form([...images, ['request', request]]),
    'a form with the request as a file': form([['request', Buffer.from(`\uFEFF${request}`)], ...images]),
    'a form with both': form([['request', JSON.stringify(fields)], ['prompt', 'où est 42?'], ...images])
  }
  for (const [name, body] of Object.entries(ways)) t.same(await answer(body), expected, name)

  const refused = async entries => (await post(url, form(entries))).body.error
  t.match(
    await refused([
      ['prompt', 'x'],
      ['photo', exact]
    ]),
    { code: 'invalid_form', param: 'photo' }
  )
  t.match(await refused(images), { code: 'invalid_form', param: 'prompt' })
  t.match(
    await refused([
      ['prompt', 'x'],
      ['prompt', 'y']
    ]),
    { code: 'invalid_form', param: 'prompt' }
  )
  t.match(await refused([['request', '{']]), { code: 'invalid_json', message: /`request`/ })
  t.match(await refused([['request', '{"messages": 3}'], ...images]), { code: 'invalid_type', param: 'messages' })
  t.match(
    await refused([
      ['prompt', 'x'],
      ['image', 'photo.png']
    ]),
    { message: /JPEG/ }
  )
  const cutShort = '--b\r\ncontent-disposition: form-data; name="prompt"\r\n\r\nx'
  for (const [type, body] of [
    ['multipart/form-data', 'x'],
    ['multipart/form-data; boundary=b', cutShort],
    ['multipart/form-data; boundary=b', 'x']
  ]) {
    t.match(await post(url, body, { headers: { 'content-type': type } }), {
      status: 400,
      body: { error: { code: 'invalid_form' } }
    })
  }
})

t.test('bad requests get a 400 that names the field, even when streamed', async t => {
  const content = part => ({ messages: [{ role: 'user', content: [part] }] })
  const image = url => content({ type: 'image_url', image_url: { url } })
  const part = 'messages[0].content[0]'
  const cases = [
    ['messages', { messages: undefined }],
    ['messages', { messages: [] }],
    ['messages[0]', { messages: [null] }],
    ['messages[0].role', { messages: [{ role: 'function', content: 'x' }] }],
    ['messages[0].content', { messages: [{ role: 'user' }] }],
    ['messages[0].content', { messages: [{ role: 'user', content: 1 }] }],
    ['messages[0].tool_calls[0].function', { messages: [{ role: 'assistant', tool_calls: [{}] }] }],
    ['messages[0].images', { messages: [{ role: 'user', content: 'x', images: ['AAAA'] }] }],
    [`${part}.text`, content({ type: 'text' })],
    [`${part}.image_url`, content({ type: 'image_url' })],
    [part, content({ type: 'input_audio' })],
    [`${part}.video_url`, content({ type: 'video_url' })],
    [part, image('file:///tmp/a.png')],
    [part, image('photo.png')],
    [part, image('cid:0')],
    [part, image('data:image/png;base64')],
    [part, image(dataUrl(await flatPng(1093, 5)))],
    [part, image('data:image/png;base64,')],
    [part, image(dataUrl(Buffer.from('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>')))],
    [part, image(dataUrl(imageFile('odd.jpg').subarray(0, -200)))],
    ['messages', ask('x', Array(129).fill(dataUrl(exact)))],
    ...Object.entries({
      temperature: [-1, '1'],
      top_p: [2],
      top_k: [-2],
      n: [0, 129, 1.5],
      max_tokens: [0, -2],
      max_completion_tokens: [0],
      repeat_penalty: [0],
      tool_choice: ['any', 'required'],
      seed: [1e30],
      stop: [7],
      top_logprobs: [3],
      logit_bias: [{ 512: 1 }, { x: 1 }],
      reasoning_mode: ['latent'],
      max_latent_tokens: [-1],
      structured_outputs: [{}, { regex: 'a', choice: ['a'] }],
      guided_json: [{}],
      best_of: [2]
    }).flatMap(([name, values]) => values.map(value => [name, { [name]: value }]))
  ]
  for (const [param, fields] of cases) {
    const { status, body } = await post(url, { ...ask(), stream: true, ...fields })
    t.same([status, body.error.param, fits('ErrorResponse', body)], [400, param, true], body.error.message)
  }
  t.equal((await post(url, pictured({ mm_processor_kwargs: { min_pixels: 9000, max_pixels: 4096 } }))).status, 400)
  for (const [body, code] of [
    ['{', 'invalid_json'],
    ['[]', 'invalid_type'],
    ['null', 'invalid_type'],
    [Buffer.from('"é"', 'latin1'), 'invalid_encoding']
  ]) {
    t.match(await post(url, body), { status: 400, body: { error: { code, type: 'invalid_request_error' } } })
  }
  const { maxModelLen } = model.engine.info
  t.match((await post(url, ask('a b '.repeat(maxModelLen / 2)))).body.error, {
    code: 'context_length_exceeded',
    message: new RegExp(`maximum context length.*${maxModelLen}`)
  })
})

t.test('faults outside the body have the same shape', async t => {
  const cases = [
    [404, { url: '/v1/embeddings', method: 'POST', payload: {} }],
    [405, { url: CHAT }],
    [400, { url: '/%zz' }],
    [400, { url: CHAT, method: 'POST' }],
    [415, { url: CHAT, method: 'POST', headers: { 'content-encoding': 'gzip' }, payload: {} }]
  ]
  for (const [status, request] of cases) {
    const response = await app.fastify.inject(request)
    t.same(
      [response.statusCode, fits('ErrorResponse', response.json())],
      [status, true],
      response.json().error.message
    )
  }
  t.match(await post(url, ask(), { headers: { cookie: 'x'.repeat(20000) } }), {
    status: 431,
    body: { error: { code: 'headers_too_large' } }
  })
})

t.test('raw completions', async t => {
  const path = '/v1/completions'
  const complete = async fields =>
    (await post(url, { temperature: 0, max_tokens: 12, ignore_eos: true, ...fields }, { path })).body
  const first = await complete({ prompt: 'the red sign', logprobs: 2, return_token_ids: true })
  const second = await complete({ prompt: 'how many' })
  const texts = body => body.choices.map(choice => choice.text)
  t.ok(fits('CompletionResponse', first))
  t.notSame(texts(first), texts(second))
  t.same(first.prompt_token_ids, (await post(url, { prompt: 'the red sign' }, { path: '/tokenize' })).body.tokens)
  t.same(texts(await complete({ prompt: first.prompt_token_ids })), texts(first))

  const batch = {
    prompt: ['the red sign', 'how many'],
    n: 2,
    temperature: 0,
    max_tokens: 12,
    ignore_eos: true,
    logprobs: 2
  }
  const whole = await complete(batch)
  t.same(texts(whole), [first, first, second, second].flatMap(texts))
  t.equal(whole.usage.prompt_tokens, first.usage.prompt_tokens + second.usage.prompt_tokens)
  const chunks = (await stream(url, batch, { path })).flatMap(event => event.choices ?? [])
  for (const { index, text, logprobs } of whole.choices) {
    const own = chunks.filter(chunk => chunk.index === index)
    t.equal(own.map(chunk => chunk.text).join(''), text)
    t.same(
      own.flatMap(chunk => chunk.logprobs?.text_offset ?? []),
      logprobs.text_offset
    )
  }
  for (const prompt of ['', [], [1, 'a'], [99999], [[]], ['fine', '']]) {
    t.match(await complete({ prompt }), { error: { param: /^prompt/ } })
  }
  t.match(await complete({ prompt: 'a', logprobs: 21 }), { error: { param: /^logprobs/ } })
  t.match(await complete({ prompt: Array(65).fill('a'), n: 2 }), { error: { param: 'n' } })
})

t.test('models, health, tokenize and the playground', async t => {
  const models = await getJson('/v1/models')
  t.ok(fits('ModelList', models))
  t.match(models.data, [{ id: model.id, root: model.root, max_model_len: model.engine.info.maxModelLen }])
  t.same(await getJson(`/v1/models/${model.id}`), models.data[0])
  t.same(await getJson('/health'), { status: 'ok' })
  const { body } = await post(url, pictured(), { path: '/tokenize' })
  t.ok(fits('TokenizeResponse', body))
  t.equal(body.count, 63)
  const previewed = (await post(url, pictured({ return_pictures: true }), { path: '/tokenize' })).body
  const [{ url: preview, ...picture }] = previewed.pictures
  t.ok(fits('TokenizeResponse', previewed))
  t.same([picture.source, picture.width * picture.height], ['messages[0].content[0]', body.image_tokens * 32 * 32])
  t.match(preview, /^data:image\/jpeg;base64,\/9j\//)
  t.match((await fetch(url)).headers.get('content-type'), /html/)
  for (const [path, methods] of Object.entries(openApi.paths)) {
    t.ok(app.fastify.hasRoute({ url: path, method: Object.keys(methods)[0].toUpperCase() }), path)
  }
})

t.test('metrics count what happened', async t => {
  const before = await readMetrics(url)
  const request = ask('is user red second image user?', [dataUrl(exact)], { cache_salt: 'metrics' })
  const replies = [(await post(url, request)).body, (await post(url, request)).body]
  await post(url, { messages: 1 })
  const after = await readMetrics(url)
  const changes = {
    'http_responses_total{route="/v1/chat/completions",status="200"}': 2,
    'http_responses_total{route="/v1/chat/completions",status="400"}': 1,
    [`choices_total{reasoning_mode="${replies[0].choices[0].reasoning_mode}",finish_reason="length"}`]: 2,
    time_to_first_token_seconds_count: 2,
    time_per_output_token_seconds_count: 26,
    generation_tokens_total: 28,
    latent_tokens_total: 18,
    latent_length_sum: 18,
    prompt_tokens_total: 126,
    images_encoded_total: 1,
    prefix_cache_hit_tokens_total: replies[1].usage.prompt_tokens_details.cached_tokens
  }
  t.ok(changes.prefix_cache_hit_tokens_total > 0)
  t.same(Object.fromEntries(Object.keys(changes).map(name => [name, after[name] - before[name]])), changes)
})

t.test('logs have request ids and nothing that the user wrote', async t => {
  logs.length = 0
  const response = await send(url, ask('SECRET', [dataUrl(exact)]), {
    path: `${CHAT}?key=SECRET`,
    headers: { 'x-request-id': 'trace-7' }
  })
  await response.text()
  await post(url, '{"SECRET')
  await post(url, ask('x', ['ftp://SECRET']), {
    headers: { 'x-request-id': 'SECRET SECRET', authorization: 'Bearer SECRET' }
  })
  await getJson('/SECRET')
  await getJson('/health')
  t.equal(response.headers.get('x-request-id'), 'trace-7')
  t.match(
    logs.map(line => JSON.parse(line)),
    [
      {
        request_id: 'trace-7',
        route: CHAT,
        status: 200,
        usage: { completion_tokens: Number },
        first_token_ms: Number
      },
      { request_id: /^[\da-f-]{36}$/, status: 400, code: 'invalid_json' },
      { status: 400, code: 'invalid_image_url' },
      { status: 404, route: 'unknown' }
    ]
  )
  t.equal(logs.length, 4)
  t.notMatch(logs.join(''), /SECRET|iVBOR/)
})
