import t from 'tap'
import { runBench } from '../../src/workflows/bench/run.ts'
import { runCurate } from '../../src/workflows/curate/run.ts'
import { runEval } from '../../src/workflows/eval/run.ts'
import { startServer } from '../helpers/server.ts'
import { picture, readJson, trainingRecord, tsv } from './files.ts'

// The conformance checkpoint talks nonsense, so these tests are about the protocol. demo.test.ts checks real answers.
const server = await startServer()
t.teardown(server.close)
const endpoint = { url: server.url, timeoutSeconds: 120 }
const session = { endpoint, concurrency: 2, seed: 0 }
const scene = await picture('scene', 64)

t.test('bench counts latent steps, and fresh pictures miss the cache', async (t) => {
  const run = async (repeat: boolean) => (await runBench({
    endpoint,
    requests: 3,
    warmup: 1,
    targets: {},
    seed: 1,
    workload: {
      images: 1,
      imageSize: [{ width: 256, height: 256 }],
      imageFormat: 'jpeg',
      prompt: 'What is it?',
      maxTokens: 12,
      ignoreEos: true,
      mode: 'vision',
      repeat
    }
  })).runs[0]
  const [fresh, repeated] = [await run(false), await run(true)]
  t.match(fresh, { failed: 0, tokens: { completion: 36, estimated: false }, by_mode: { vision: { requests: 3 } } })
  t.ok(fresh.tokens.latent >= 3)
  t.ok(repeated.tokens.cached - fresh.tokens.cached >= 3 * 48, 'only a repeated picture is cached')
})

t.test('eval forces modes and budgets, and shows what the server refuses', async (t) => {
  const images = [scene, scene.subarray(0, scene.length / 2)].map((bytes) => bytes.toString('base64'))
  const rows = images.map((image) => ({ question: 'What is it?', answer: 'noise', image }))
  const dir = t.testdir({ 'set.tsv': tsv(rows) })
  const { sweep: [text, vision] } = await runEval({
    ...session, file: `${dir}/set.tsv`, out: dir, maxTokens: 12, mode: ['text', 'vision'], latentBudget: [1]
  })
  t.match(text, { failed: 1, modes: { text: 1 } })
  t.match(vision, { failed: 1, modes: { vision: 1 }, latent_length: { max: 1 } })
  t.match(Object.keys(text.errors), [/HTTP 400/])
})

t.test('curate gives no label to replies that the server cut off', async (t) => {
  const record = trainingRecord('What is it?', 'noise', ['scene.png'], ['scene.png'])
  const dir = t.testdir({ 'scene.png': scene, 'set.json': JSON.stringify([record]) })
  const probe = { instruction: '', hintNote: '', samples: 8, temperature: 1, maxTokens: 4 }
  const { path, decided } = await runCurate({ ...probe, ...session, inputs: [`${dir}/set.json`], out: dir, threshold: 0.75 })
  t.same([readJson(path), decided[0].outcome], [[], 'cut_off'])
})
