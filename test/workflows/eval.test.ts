import { appendFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import t from 'tap'
import { runBench } from '../../src/workflows/bench/run.ts'
import { apiBase } from '../../src/workflows/client.ts'
import { runEval } from '../../src/workflows/eval/run.ts'
import { swimbird } from './cli.ts'
import { picture, readJson, readJsonLines, tsv } from './files.ts'
import { completion, refuse, startMock, streamReply, textOf } from './mock-server.ts'

const image = (await picture('eval')).toString('base64')
const rows = Array.from({ length: 6 }, (_, i) =>
  ({ index: i, question: `${i}+1`, answer: i + 1, category: i < 2 ? '<b>low</b>' : '__proto__', image }))
const solve = (body) => String(parseInt(textOf(body)) + 1)

async function setUp (t, handler: Parameters<typeof startMock>[0] = (body) => completion([solve(body)]), card?) {
  const dir = t.testdir({ 'sums.tsv': tsv(rows) })
  const mock = await startMock(handler, card)
  t.teardown(mock.close)
  const [file, out] = [`${dir}/sums.tsv`, `${dir}/out`]
  const run = (options = {}) => runEval({ file, out, endpoint: mock.endpoint, concurrency: 2, seed: 0, ...options })
  return { mock, file, out, run }
}

t.test('addresses', async (t) => {
  for (const address of ['http://h:1', 'h:1', 'http://h:1/v1/', 'http://h:1/v1/chat/completions']) {
    t.equal(apiBase(address), 'http://h:1/v1')
  }
  t.throws(() => apiBase('http://me:secret@h'), /cannot hold credentials/)
})

t.test('writes results, a summary and a page', async (t) => {
  const { mock, out, run } = await setUp(t, (body) => solve(body) === '1'
    ? completion(['<script>no</script>'], { reasoning_mode: 'vision', latent_length: 5 })
    : completion([`Well.<answer>${solve(body)}</answer>`]))
  await run({ instruction: '', preset: 'paper' })
  const summary = readJson(`${out}/summary.json`)
  t.match(summary, { accuracy: 5 / 6, modes: { text: 5, vision: 1, interleaved: 0 }, latent_length: { max: 5 } })
  t.same(Object.entries<any>(summary.categories).map(([name, { accuracy }]) => [name, accuracy]),
    [['<b>low</b>', 0.5], ['__proto__', 1]])
  t.same(readJsonLines(`${out}/results.jsonl`).map(({ index }) => index), ['0', '1', '2', '3', '4', '5'])
  t.match(mock.bodies[0], { max_tokens: 8192, mm_processor_kwargs: { min_pixels: 1003520, max_pixels: 12845056 } })
  t.same(mock.bodies.map(textOf).sort(), rows.map(({ question }) => question))
  t.notMatch(readFileSync(`${out}/report.html`, 'utf8'), /<script|<b>|NaN|undefined/)
})

t.test('a failure counts as wrong, is shown, and alone is tried again', async (t) => {
  let broken = true
  const { mock, out, run } = await setUp(t, (body, response, serial) => {
    if (serial === 0) return refuse(response, 503, 'warming up')
    return broken && solve(body) === '4' ? refuse(response, 400, 'too large') : completion([solve(body)])
  })
  t.match(await run({ endpoint: { ...mock.endpoint, retries: 1 } }), { questions: 6, failed: 1, accuracy: 5 / 6 })
  t.equal(mock.bodies.length, 7, 'the 503 is retried and the 400 is not')
  t.match(readJsonLines(`${out}/results.jsonl`)[3], { correct: false, error: 'HTTP 400: too large' })
  t.match(readFileSync(`${out}/report.html`, 'utf8'), 'too large')
  broken = false
  t.match(await run(), { failed: 0, accuracy: 1 })
  t.equal(mock.bodies.length, 8)
})

t.test('a resumed run takes no result from other settings, another file or another server', async (t) => {
  const { mock, file, run } = await setUp(t)
  const other = await startMock((body) => completion([solve(body)]))
  const retrained = await startMock(() => {}, { id: 'mock', root: '/elsewhere' })
  t.teardown(() => [other, retrained].forEach((server) => server.close()))
  await run({ limit: 3 })
  for (const [change, message] of [
    [{ instruction: '' }, /instruction was not set and is now ""/],
    [{ temperature: 0 }, /request was/],
    [{ system: 'x' }, /system was/],
    [{ seed: 1 }, /seed was/],
    [{ endpoint: { ...mock.endpoint, model: 'big' } }, /model was/],
    [{ endpoint: other.endpoint }, /--server-moved/],
    [{ endpoint: retrained.endpoint, serverMoved: true }, /root was/]
  ] as const) await t.rejects(run(change), message)
  t.match(await run({ endpoint: other.endpoint, serverMoved: true }), { correct: 6 })
  t.equal(other.bodies.length, 3)

  writeFileSync(file, tsv(rows.with(5, { ...rows[5], image: (await picture('new')).toString('base64') })))
  await t.rejects(run({ endpoint: other.endpoint }), /input was/)
})

t.test('other weights behind the same name are refused, between runs and within one', async (t) => {
  const card = { id: 'mock', fingerprint: 'fp_a' }
  const { mock, out, run } = await setUp(t, (body, _, serial) =>
    ({ ...completion([solve(body)]), system_fingerprint: serial < 2 ? 'fp_a' : 'fp_b' }), card)
  const endpoint = { ...mock.endpoint, model: 'any name' }
  await t.rejects(run({ endpoint, concurrency: 1 }), /changed during the run: its fingerprint was fp_a and is now fp_b/)
  t.equal(readJsonLines(`${out}/journal.jsonl`).filter(({ key }) => key).length, 2)
  card.fingerprint = 'fp_b'
  await t.rejects(run({ endpoint, serverMoved: true }), /fingerprint was "fp_a" and is now "fp_b"/)
})

t.test('--system is the whole system prompt, and only SwimBird is told so', async (t) => {
  for (const [owner, system, sent] of [['swimbird', 'Be brief.', false], ['swimbird'], ['openai', 'Be brief.']]) {
    await t.test(`${owner}, ${system}`, async (t) => {
      const { mock, run } = await setUp(t, undefined, { id: 'mock', owned_by: owner })
      await run({ system, limit: 1 })
      t.equal(mock.bodies[0].default_system_prompt, sent)
    })
  }
})

t.test('no later run loses finished results', async (t) => {
  const { mock, out, run } = await setUp(t, (body, response) => body.stream ? streamReply(response) : completion([solve(body)]))
  const contents = () => ['results.jsonl', 'summary.json', 'report.html'].map((name) => readFileSync(`${out}/${name}`, 'utf8'))
  const workload: any = { images: 0, prompt: 'Hi', maxTokens: 4 }
  const bench = (requests) => runBench({ endpoint: mock.endpoint, workload, requests, warmup: 0, targets: {}, out })
  await run()
  const finished = contents()
  await run()
  t.match(await run({ limit: 2 }), { folder: `${out}/subset` })
  t.equal(readJson(`${out}/subset/summary.json`).questions, 2)
  await bench(1)
  await bench(2)
  t.same(contents(), finished)
  t.same(['bench.earlier-1.json', 'bench.json'].map((name) => readJson(`${out}/${name}`).settings.requests), [1, 2])
  await run({ mode: ['text'] })
  t.equal(readFileSync(`${out}/report.earlier-1.html`, 'utf8'), finished[2])
  t.same(readdirSync(out).filter((name) => name.endsWith('.html')).sort(),
    ['bench-report.earlier-1.html', 'bench-report.html', 'report.earlier-1.html', 'report.html'])
})

t.test('a sweep sends each setting, and can be widened later', async (t) => {
  const { mock, run } = await setUp(t, (body) =>
    completion([body.max_latent_tokens === 1 ? '1' : solve(body)], { reasoning_mode: body.reasoning_mode ?? 'text' }))
  await run()
  const { sweep } = await run({ mode: ['auto', 'text', 'vision'], latentBudget: [null, 1] })
  t.same(sweep.map(({ name, correct, lost, modes }) => [name, correct, lost, modes.vision]), [
    ['auto', 6, 0, 0], ['auto, budget 1', 1, 5, 0], ['text', 6, 0, 0],
    ['vision', 6, 0, 6], ['vision, budget 1', 1, 5, 6]
  ])
  t.equal(mock.bodies.length, 30)
})

t.test('a server that ignores a forced mode gives no sweep', async (t) => {
  const { run } = await setUp(t)
  t.equal((await run({ mode: ['vision'] })).failed, 6)
})

t.test('the judge sees only what does not match, and its failure loses no reply', async (t) => {
  const replies = { 1: 'one', 2: 'seven', 3: 'three' }
  const { mock, run } = await setUp(t, (body) => completion([replies[solve(body)] ?? solve(body)]))
  const verdicts = { one: '<think>no?</think>**Yes**', seven: 'Correct answer: no', three: 'Hmm.' }
  const judge = await startMock((body) => completion([verdicts[/"response": "(\w+)"/.exec(textOf(body))![1]]]))
  t.teardown(judge.close)
  t.match(await run(), { correct: 3 })
  t.match(await run({ judge: judge.endpoint }),
    { correct: 4, failed: 1, errors: { 'Judge: neither yes nor no in "Hmm."': 1 } })
  verdicts.three = 'yes'
  t.match(await run({ judge: judge.endpoint }), { correct: 5, failed: 0 })
  t.same([mock.bodies.length, judge.bodies.length], [6, 4])
})

t.test('a judge that is cut off gives no verdict', async (t) => {
  const { run } = await setUp(t, () => completion(['one']))
  const judge = await startMock(() => completion(['No, wait'], { finish_reason: 'length' }))
  t.teardown(judge.close)
  t.match(await run({ judge: judge.endpoint, limit: 1 }), { errors: { 'Judge: its reply was cut off': 1 } })
})

t.test('the command resumes after a kill, and keeps each key to its own server', async (t) => {
  const { mock, file, out } = await setUp(t, (body, _, serial) => {
    if (serial === 3) first.kill()
    return completion([solve(body)])
  })
  const judge = await startMock(() => {})
  t.teardown(judge.close)
  const args = ['eval', file, '--url', mock.url, '--out', out, '--concurrency', '1',
    '--api-key', 'sesame', '--judge-url', judge.url]
  const first = swimbird(args)
  await first
  appendFileSync(`${out}/journal.jsonl`, '{"key":"reply/auto/3","value":{"predi')
  const { code, stdout } = await swimbird(args)
  t.equal(code, 0)
  t.match(stdout, /accuracy +100.0%/)
  t.same(mock.bodies.map(solve), ['1', '2', '3', '4', '4', '5', '6'])
  t.same([[...mock.keys], [...judge.keys]], [['Bearer sesame'], [undefined]])
  t.notMatch(readFileSync(`${out}/journal.jsonl`, 'utf8') + readFileSync(`${out}/summary.json`, 'utf8'), 'sesame')
})
