import { execFileSync } from 'node:child_process'
import { chmodSync, readFileSync, statSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import fc from 'fast-check'
import t from 'tap'
import { runBatch } from '../../src/workflows/batch/run.ts'
import { readJsonLines } from './files.ts'
import { completion, refuse, startMock, textOf } from './mock-server.ts'

const request = (id, extra = {}) => JSON.stringify(
  { custom_id: id, method: 'POST', url: '/v1/chat/completions', body: { messages: [{ role: 'user', content: `${id}` }] }, ...extra })
const requests = (...ids) => ids.map((id) => request(id) + '\n').join('')
const echo = (body) => completion([textOf(body)])

async function setUp (t, files: object, handler: Parameters<typeof startMock>[0] = echo) {
  const dir = t.testdir(files)
  const card = { id: 'mock', fingerprint: 'fp_a', max_sequences: 4 }
  const mock = await startMock(handler, card)
  t.teardown(mock.close)
  const out = `${dir}/results/out.jsonl`
  const run = (options = {}) => runBatch({ input: `${dir}/in`, out, serve: async () => mock.endpoint, ...options })
  const outcomes = () => readJsonLines(out)
    .map(({ custom_id: id, response, error }) => `${id}: ${error?.message ?? response.body.choices[0].message.content}`).sort()
  return { dir, card, mock, out, run, outcomes }
}

t.test('a folder: each picture, PDF and video under its relative path, and the rest reported', async (t) => {
  const { dir, mock, run, outcomes } = await setUp(t, {
    in: { 'A b.JPG': 'a', deep: { 'é.pdf': 'b', 'c.mov': 'c' }, 'notes.txt': '', '._A b.JPG': '', '.git': { 'd.png': '' } },
    'schema.json': '\uFEFF{"name": "wrapped", "schema": {"type": "object"}}'
  }, (body) => completion([JSON.stringify(body.messages[0].content[0])]))
  symlinkSync('..', `${dir}/in/deep/circle`)
  symlinkSync('gone', `${dir}/in/broken.png`)
  execFileSync('mkfifo', [`${dir}/in/pipe.png`])
  writeFileSync(`${dir}/in/huge.png`, '')
  truncateSync(`${dir}/in/huge.png`, 2 ** 28 + 1)
  const tally = await run({ prompt: 'What?', schema: `${dir}/schema.json` })
  t.same(outcomes(), [
    'A b.JPG: {"type":"image_url","image_url":{"url":"data:image/jpeg;base64,YQ=="}}',
    'broken.png: broken.png cannot be read (ENOENT)',
    'deep/c.mov: {"type":"video_url","video_url":{"url":"data:video/quicktime;base64,Yw=="}}',
    'deep/é.pdf: {"type":"file","file":{"filename":"é.pdf","file_data":"data:application/pdf;base64,Yg=="}}',
    'huge.png: huge.png is over 256 MiB',
    'pipe.png: pipe.png is not a regular file'
  ])
  t.match(`${tally}`, /^3 done .*, 3 failed\n[^]*\.txt +1\n/)
  t.same([textOf(mock.bodies[0]), mock.bodies[0].response_format.json_schema.schema], ['What?', { type: 'object' }])
})

t.test('a bad line is reported in its place, and only what failed is asked again', async (t) => {
  let broken = true
  const lines = ['\uFEFF' + request('a'), '', '{"custom_id": "cut', request('a'), request('b', { url: '/v1/embeddings' }),
    request('c', { body: 'x' }), request(undefined), request('large'), request(7)]
  const { mock, out, run, outcomes } = await setUp(t, { in: Buffer.concat([Buffer.from(lines.join('\r\n') + '\n'), Buffer.of(0xe9)]) },
    (body, response) => broken && textOf(body) === 'large' ? refuse(response, 400, 'too large') : echo(body))
  t.match(await run(), { done: 2, failed: 7 })
  t.match(outcomes(), ['7: 7', 'a: a', 'b: line 5 has a "url"', 'c: line 6 has no "body"', 'large: HTTP 400: too large',
    'null: line 10 is not UTF-8', 'null: line 3 is not valid JSON', 'null: line 4 repeats the custom_id "a"', 'null: line 7 has no "custom_id"'])
  t.match(readJsonLines(out).find((line) => line.custom_id === 'large'),
    { id: /^batch_req_/, response: { status_code: 400, body: { error: { message: 'too large' } } } })
  broken = false
  chmodSync(out, 0o600)
  t.match(await run(), { done: 1, kept: 2, failed: 6 })
  t.same([outcomes().length, mock.bodies.length, statSync(out).mode & 0o777], [9, 4, 0o600])
})

t.test('options fill in what a request leaves out, in each route\'s own words', async (t) => {
  const own = { model: 'theirs', messages: [], max_tokens: 5, stream: true }
  const { dir, mock, run } = await setUp(t, {
    in: `${request('a', { body: own })}\n${request('b', { url: '/v1/responses', body: { input: 'Hi' } })}`, schema: '{"type": "object"}'
  }, () => completion([''], { finish_reason: 'length' }))
  t.match(await run({ maxTokens: 9, schema: `${dir}/schema`, extraBody: { seed: 1 }, concurrency: 1 }), { cutOff: 2 })
  const format = { name: 'answer', schema: { type: 'object' } }
  t.same(mock.bodies, [
    { model: 'theirs', messages: [], max_tokens: 5, seed: 1, response_format: { type: 'json_schema', json_schema: format } },
    { model: 'mock', input: 'Hi', max_output_tokens: 9, seed: 1, text: { format: { type: 'json_schema', ...format } } }
  ])
})

t.test('wherever the output is cut, a second run leaves one line for each item', async (t) => {
  const { mock, out, run, outcomes } = await setUp(t, { in: requests('a', 'é', 'c') })
  await run()
  const whole = readFileSync(out)
  const cuts = fc.oneof(fc.nat(whole.length), fc.constantFrom(3, whole.indexOf('\n'), whole.indexOf('\n') + 1))
  await t.resolves(fc.assert(fc.asyncProperty(cuts, fc.constantFrom('', '\0\0'), async (length, zeros) => {
    writeFileSync(out, Buffer.concat([whole.subarray(0, length), Buffer.from(zeros)]))
    const [finished, before] = [whole.subarray(0, length + 1).filter((byte) => byte === 10).length, mock.bodies.length]
    await run()
    return outcomes().join() === 'a: a,c: c,é: é' && mock.bodies.length - before === 3 - finished
  }), { seed: 1, numRuns: 30 }))
})

t.test('no result stands for other content, options or weights, and no other file is written over', async (t) => {
  const { dir, card, out, run, outcomes } = await setUp(t, { in: requests('a', 'b', 'gone'), 'notes.txt': 'mine' })
  await run()
  writeFileSync(`${dir}/in`, requests('new', 'a') + request('b', { body: { messages: [{ content: 'changed' }] } }))
  t.match(await run(), { done: 2, kept: 1 })
  t.same(outcomes(), ['a: a', 'b: changed', 'gone: gone', 'new: new'])
  const contents = () => [out, `${dir}/in`, `${dir}/notes.txt`].map((path) => readFileSync(path, 'utf8'))
  const before = contents()
  await t.rejects(run({ maxTokens: 5 }), /another prompt, schema or request option/)
  card.fingerprint = 'fp_b'
  await t.rejects(run(), /other weights/)
  for (const name of ['in', 'notes.txt']) await t.rejects(run({ out: `${dir}/${name}` }), /line 1 is no result/)
  t.same(contents(), before)
})

t.test('input of the wrong kind is refused before a model is loaded', async (t) => {
  const { dir, run } = await setUp(t, { in: `[\n${request('a')},\n]`, empty: {}, wide: Buffer.from(`\uFEFF${requests('a')}`, 'utf16le') })
  for (const [options, message] of [
    [{}, /holds no requests: line 1 is not valid JSON/],
    [{ input: `${dir}/wide` }, /line 1 is not UTF-8/],
    [{ prompt: 'x' }, /--prompt goes with a folder/],
    [{ input: `${dir}/empty` }, /with --prompt/],
    [{ input: `${dir}/empty`, prompt: 'x' }, /holds no file that ends in .jpg/],
    [{ schema: `${dir}/in` }, /The schema in .* cannot be read/]
  ] as const) await t.rejects(run({ ...options, serve: () => t.fail('served') }), message)
})

t.test('it keeps the server more than full, waits while that is so, and stops when it is gone', async (t) => {
  const { mock, run, outcomes } = await setUp(t, { in: requests(...Array(40).keys()) }, async (body, response, serial) => {
    if (serial < 5) while (mock.mostInFlight < 5) await sleep(5)
    if (serial < 5) return refuse(response, 429, 'full')
    if (serial === 20) mock.close()
    return echo(body)
  })
  await t.rejects(run(), /has stopped answering .* again to resume/)
  t.equal(mock.mostInFlight, 5)
  t.ok(outcomes().length >= 10)
  t.same(outcomes().filter((line) => !/^(\d+): \1$/.test(line)), [], 'no item is blamed')
})
