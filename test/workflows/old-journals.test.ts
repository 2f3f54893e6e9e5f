// The journals in test/fixtures/journals are as df3ce40 wrote them, in format 1. Its server and the demo model gave the
// replies, but for eval-choices.jsonl, whose scripted replies went through that server's tag parser.
import { readFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import t from 'tap'
import { curateText } from '../../src/workflows/curate/report.ts'
import { runCurate } from '../../src/workflows/curate/run.ts'
import { evalText } from '../../src/workflows/eval/report.ts'
import { runEval } from '../../src/workflows/eval/run.ts'
import { completion, startMock, textOf } from './mock-server.ts'

const FIXTURES = fileURLToPath(new URL('../fixtures/journals', import.meta.url))
const DEMO = { id: 'example/demo', root: 'example/demo' }

const add = (body) => String(textOf(body).match(/\d+/g)!.reduce((total, term) => total + Number(term), 0))

async function resume (t, journal: string, model: object, answer = add) {
  const out = t.testdir({ 'journal.jsonl': readFileSync(`${FIXTURES}/${journal}.jsonl`) })
  const card = { ...model, fingerprint: 'fp_a' }
  const mock = await startMock((body) => completion(Array(body.n ?? 1).fill(answer(body))), card)
  t.teardown(mock.close)
  return { mock, card, options: { out, endpoint: mock.endpoint, serverMoved: true, concurrency: 1, seed: 0, instruction: '' } }
}

const curate = (options) => runCurate(
  { inputs: [`${FIXTURES}/records.jsonl`], hintNote: '', samples: 2, temperature: 0.7, threshold: 0.75, ...options })
const outcomes = ({ decided }) => decided.map(({ outcome }) => outcome)

t.test('eval goes on where it stopped, says what it could not check, and is bound to the weights from then on', async (t) => {
  const { mock, card, options } = await resume(t, 'eval-sums', DEMO)
  const run = () => runEval({ ...options, file: `${FIXTURES}/sums.tsv` })
  t.match(await run(), { questions: 6, correct: 6, unverified: 4 })
  t.match(evalText(await run()), /weights are unchecked +4/)
  t.equal(mock.bodies.length, 2)
  card.fingerprint = 'fp_b'
  await t.rejects(run(), /fingerprint was "fp_a"/)
})

t.test('eval asks again, once, where words outside the tags may have joined the answer', async (t) => {
  const { mock, options } = await resume(t, 'eval-choices', { id: 'mock' }, () => '<answer>B, I think</answer>')
  for (let i = 0; i < 2; i++) t.match(await runEval({ ...options, file: `${FIXTURES}/choices.tsv` }), { correct: 3 })
  t.same(mock.bodies.map((body) => textOf(body).split('\n')[0]), ['Which barks?', 'Which purrs?'])
})

t.test('curate reuses answers that were drawn with no token limit', async (t) => {
  const { mock, options } = await resume(t, 'curate-whole', DEMO)
  const curated = await curate(options)
  t.same(outcomes(curated), ['easy', 'easy', 'interleaved'])
  t.match(curateText(curated), /3 record.* unchecked/)
  t.equal(mock.bodies.length, 0)
})

t.test('curate takes no label from wrong answers that were drawn under a limit', async (t) => {
  const { mock, options } = await resume(t, 'curate-cut-off', DEMO)
  for (let i = 0; i < 2; i++) t.same(outcomes(await curate({ ...options, maxTokens: 8 })), ['easy', 'easy', 'interleaved'])
  t.equal(mock.bodies.length, 5)
})
