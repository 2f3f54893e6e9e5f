import t from 'tap'
import { runBatch } from '../../src/workflows/batch/run.ts'
import { runBench } from '../../src/workflows/bench/run.ts'
import { runCurate } from '../../src/workflows/curate/run.ts'
import { runEval } from '../../src/workflows/eval/run.ts'
import { CheckpointCopy } from '../checkpoint/copies.ts'
import { startServer } from '../helpers/server.ts'
import { picture, readJson, readJsonLines, trainingRecord, tsv } from './files.ts'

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

t.test('eval does not resume on other weights at the same path', async (t) => {
  const copy = new CheckpointCopy(t)
  const dir = t.testdir({ 'set.tsv': tsv([{ question: 'What is it?', answer: 'noise' }]) })
  const run = async () => {
    const own = await startServer({ checkpoint: copy.folder })
    const options = { ...session, endpoint: { ...endpoint, url: own.url }, serverMoved: true, maxTokens: 2 }
    return runEval({ ...options, file: `${dir}/set.tsv`, out: dir }).finally(own.close)
  }
  await copy.rewriteWeights((tensor) => tensor)
  await run()
  t.match(await run(), { failed: 0, unverified: 0 })
  await copy.rewriteWeights((tensor) => ({ ...tensor, data: tensor.name.endsWith('.norm.weight') ? tensor.data.fill(0) : tensor.data }))
  await t.rejects(run(), /fingerprint was "fp_/)
})

t.test('batch holds answers to a schema, for a picture and for a PDF', async (t) => {
  const pdf = '%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n' +
    '3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 72 72]>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF'
  const schema = { type: 'object', properties: { paid: { const: true } }, required: ['paid'], additionalProperties: false }
  const dir = t.testdir({ in: { 'a.png': scene, 'b.pdf': pdf }, 'schema.json': JSON.stringify(schema) })
  const [input, out, extraBody] = [`${dir}/in`, `${dir}/out.jsonl`, { reasoning_effort: 'none' }]
  await runBatch({ input, out, prompt: 'Paid?', schema: `${dir}/schema.json`, extraBody, serve: async () => endpoint })
  t.same(readJsonLines(out).map(({ error, response }) => error ?? JSON.parse(response.body.choices[0].message.content)),
    [{ paid: true }, { paid: true }])
})
