import { spawnSync } from 'node:child_process'
import t from 'tap'
import { readCheckpoint } from '../../src/checkpoint/checkpoint.ts'
import { loadEngine } from '../../src/engine/index.ts'
import { CHECKPOINT } from '../checkpoint/copies.ts'

const { spec } = await readCheckpoint(CHECKPOINT)
const load = (options = {}) => loadEngine(spec, { device: 'cpu', threads: 1, ...options })

const REQUEST = {
  prompt: Int32Array.of(5, 6, 7),
  images: [],
  cacheScope: '',
  sampling: { temperature: 0, topK: 0, topP: 1, minP: 0, presencePenalty: 0, frequencyPenalty: 0, repetitionPenalty: 1, logitBias: [] },
  seed: 0n,
  samples: 1,
  maxTokens: 4,
  minTokens: 0,
  ignoreEos: true,
  maxLatentTokens: 8,
  returnLatents: false,
  returnLatentMaps: false
}

function run (engine, changes = {}, onStep = (_handle, _sample, _step) => {}) {
  const request = { ...REQUEST, ...changes }
  const samples = Array.from({ length: request.samples }, () => [])
  let handle
  const done = new Promise((resolve, reject) => {
    handle = engine.submit(request, {
      onStep (sample, step) {
        samples[sample].push(step)
        onStep(handle, sample, step)
        if (samples.every(steps => steps.at(-1)?.finish)) resolve({ reason: step.finish, steps: samples[0], samples })
      },
      onError: reject
    })
  })
  return Object.assign(done, { handle, samples })
}

function only (token) {
  const mask = new Uint32Array(Math.ceil(spec.decoder.vocabulary / 32))
  mask[token >> 5] = 1 << token % 32
  return { mask, steps: 1 }
}

function node (script, env = {}) {
  const imports = `
    import { readCheckpoint } from '${new URL('../../src/checkpoint/checkpoint.ts', import.meta.url)}'
    import { loadEngine } from '${new URL('../../src/engine/index.ts', import.meta.url)}'
    const { spec } = await readCheckpoint(${JSON.stringify(CHECKPOINT)})`
  const args = ['--import=tsx', '--input-type=module', '--eval', `${imports}\n${script}`]
  return spawnSync(process.execPath, args, { encoding: 'utf8', env: { PATH: process.env.PATH, ...env }, timeout: 120_000 })
}

t.test('nothing follows a cancel, and closing gives an error', async t => {
  const engine = await load()
  const cancelled = run(engine, { maxTokens: 30_000 }, handle => handle.cancel())
  const closed = run(engine, { maxTokens: 30_000, samples: 2 }, handle => handle.cancel(1))
  const { steps } = await run(engine)
  t.same(steps.map(step => step.finish), [undefined, undefined, undefined, 'length'])
  t.same(steps.map(step => step.times && Object.keys(step.times).length), [3, undefined, undefined, undefined])
  await run(engine)
  t.equal(cancelled.samples[0].length, 1)
  t.equal(engine.stats().running, 1)
  await Promise.all([engine.close(), engine.close(), t.rejects(closed, /closed/)])
  t.equal(engine.stats().running, 0)
  await t.rejects(run(engine), /closed/)
})

t.test('each sample follows its own permits', async t => {
  const engine = await load()
  t.teardown(() => engine.close())
  const { samples } = await run(engine, { samples: 2, permit: only(31) }, (handle, sample, { token }) => {
    handle.permit(sample, only(token + 1 + sample))
  })
  t.same(samples.map(steps => steps.map(step => step.token)), [[31, 32, 33, 34], [31, 33, 35, 37]])
  await t.rejects(run(engine, { permit: { mask: only(0).mask.fill(0), steps: 1 } }), RangeError)
})

t.test('a paused request gives up the only slot, and resumes where it was', async t => {
  const engine = await load({ maxSequences: 1 })
  t.teardown(() => engine.close())
  const tokens = ({ steps }) => steps.map(step => step.token)
  const paused = run(engine, { maxTokens: 40, permit: { steps: 2 } })
  paused.handle.pause()
  paused.handle.permit(0, { steps: Infinity })
  const expected = tokens(await run(engine, { maxTokens: 40 }))
  t.ok(paused.samples[0].length <= 3)
  paused.handle.resume()
  t.same(tokens(await paused), expected)
})

t.test('a malformed request throws, and the engine goes on', async t => {
  const engine = await load()
  t.teardown(() => engine.close())
  const image = { offset: 0, width: 32, height: 32, digest: '' }
  await t.rejects(run(engine, { prompt: [1, 2] }), TypeError)
  await t.rejects(run(engine, { maxTokens: 2 ** 40 }), RangeError)
  await t.rejects(run(engine, { prompt: Int32Array.of(512) }), RangeError)
  await t.rejects(run(engine, { images: [{ ...image, pixels: new Uint8Array(10) }] }), RangeError)
  t.equal((await run(engine, { images: [{ ...image, pixels: new Uint8Array(3072) }] })).reason, 'length')
})

t.test('loading reports its progress, and names an option that is out of range', async t => {
  const reports = []
  const engine = await load({ onLoadProgress: (...report) => reports.push(report) })
  t.same(reports.at(-1), [engine.info.weightBytes, engine.info.weightBytes])
  await engine.close()
  await t.rejects(load({ maxBatchTokens: 0 }), /--max-batch-tokens must be/)
  await t.rejects(load({ quantization: 'fp8' }), /needs the CUDA back end/)
})

t.test('int8 is smaller, and stays close to the exact model', async t => {
  const [exact, int8] = await Promise.all([load(), load({ quantization: 'int8' })])
  t.teardown(() => Promise.all([exact.close(), int8.close()]))
  t.ok(int8.info.weightBytes < exact.info.weightBytes)
  const first = async engine => (await run(engine, { maxTokens: 1, topLogprobs: 20 })).steps[0]
  const [wanted, got] = [await first(exact), await first(int8)]
  const error = Math.abs(got.topLogprobs[got.topTokens.indexOf(wanted.token)] - wanted.logprob)
  t.ok(error > 0 && error < 0.3, `the best token's log-probability moved by ${error}`)
})

t.test('an idle engine that was never closed lets the process end', async t => {
  t.match(node("console.log((await loadEngine(spec, { device: 'cpu' })).info.device)"), { status: 0, stdout: 'cpu\n' })
})

t.test('a missing addon gives the command that builds it', async t => {
  t.match(node('await loadEngine(spec)', { SWIMBIRD_ADDON: 'absent.node' }), { status: 1, stderr: /node ".*build-native\.mjs"/ })
})
