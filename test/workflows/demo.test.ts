import { writeFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import t from 'tap'
import { runCurate } from '../../src/workflows/curate/run.ts'
import { runEval } from '../../src/workflows/eval/run.ts'
import { QuestionFile } from '../../src/workflows/input/question-file.ts'
import { startServer } from '../helpers/server.ts'
import { trainingRecord } from './files.ts'

const SAMPLES = fileURLToPath(new URL('../../models/demo/samples.tsv', import.meta.url))
const server = await startServer({ checkpoint: 'demo' })
t.teardown(server.close)
const session = { endpoint: { url: server.url, timeoutSeconds: 120 }, concurrency: 8, seed: 0, instruction: '' }

t.test('eval finds that the demo model solves its samples, and that switching pays', async (t) => {
  const { sweep: [auto, vision] } =
    await runEval({ ...session, file: SAMPLES, out: t.testdir(), mode: ['auto', 'vision'] })
  t.equal(auto.failed + vision.failed, 0)
  t.ok(auto.accuracy >= 0.9, `accuracy ${auto.accuracy}`)
  t.ok(Object.values(auto.modes).every((count) => count > 0), 'it uses all three modes')
  t.equal(vision.modes.vision, vision.questions)
  t.ok(vision.lost > vision.gained, 'sums go wrong without text')
})

t.test('eval scores the first answer block, whatever the model writes after it', async (t) => {
  const summary = await runEval({ ...session, file: SAMPLES, out: t.testdir(), limit: 4, maxTokens: 128, extraBody: { ignore_eos: true } })
  t.match(summary, { correct: 4, cut_short: 4 })
})

t.test('curate labels records by what the thinking image does for the demo model', async (t) => {
  const dir = t.testdir()
  const { text, answer } = await QuestionFile.use(SAMPLES, [], async (file) => {
    const question = file.questions.find(({ cells }) => cells.get('category') === 'read')!
    const [url] = await file.dataUrls(question)
    writeFileSync(`${dir}/scene`, url.split(',')[1], 'base64')
    return { text: question.text, answer: question.cells.get('answer')! }
  })
  writeFileSync(`${dir}/set.json`, JSON.stringify([
    trainingRecord(text, answer, ['scene'], ['scene']),
    trainingRecord(text, answer, [], ['scene']),
    trainingRecord(text, 'out of reach', [], ['scene']),
    trainingRecord('What is 1+1?', '2')
  ]))
  const probe = { hintNote: '', samples: 8, temperature: 0.7, threshold: 0.75, maxTokens: 96 }
  const { decided } = await runCurate({ ...session, ...probe, inputs: [`${dir}/set.json`], out: dir })
  t.same(decided.map(({ outcome }) => outcome), ['easy', 'vision', 'interleaved', 'text'])
})
