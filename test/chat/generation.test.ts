// What the real engine cannot be made to do on cue.
import t from 'tap'
import { RunningGeneration } from '../../src/chat/generation.ts'
import { PLAIN_TEXT } from '../../src/chat/reply/tags.ts'

const latentTokens = { start: 1, step: 2, end: 3 }
const STEP = { token: latentTokens.step }

function start (plan = {}) {
  const request = { calls: [] }
  const engine = {
    submit (_, listener) {
      request.listener = listener
      return Object.fromEntries(['cancel', 'pause', 'resume'].map(name => [name, () => request.calls.push(name)]))
    }
  }
  const rules = { latentTokens, eosTokens: [], stop: [], dialect: PLAIN_TEXT, startsInSpan: true }
  const generation = new RunningGeneration(engine, { rules, width: 4, params: {}, request: { samples: 2 }, ...plan })
  const stepUntil = call => {
    for (let steps = 0; steps < 10_000 && request.calls.at(-1) !== call; steps++) request.listener.onStep(0, STEP)
  }
  return { ...request, generation, stepUntil }
}

t.test('an abort rejects at once, even if the engine has stalled', async t => {
  const controller = new AbortController()
  const { generation, calls } = start({ signal: controller.signal })
  const next = generation[Symbol.asyncIterator]().next()
  controller.abort()
  await t.rejects(next, { name: 'AbortError' })
  t.strictSame(calls, ['cancel'])
})

t.test("an engine's error reaches the reader and the result", async t => {
  const { generation, listener } = start()
  listener.onError(new Error('Device lost'))
  await t.rejects(generation[Symbol.asyncIterator]().next(), /Device lost/)
  await t.rejects(generation.result(), /Device lost/)
})

t.test('vectors cannot pile up past the limit', async t => {
  const { generation, listener, calls } = start()
  const step = { ...STEP, vector: new Float32Array(2 ** 18) }
  for (let mebibytes = 0; mebibytes < 511; mebibytes++) listener.onStep(0, step)
  t.strictSame(calls, [])
  listener.onStep(0, step)
  t.strictSame(calls, ['cancel'])
  await t.rejects(generation.result(), { name: 'InputError', code: 'reply_too_large' })
})

t.test('iterating after steps went unread for the result is an error, not a gap', async t => {
  const { generation, listener } = start()
  generation.result()
  listener.onStep(0, STEP)
  t.throws(() => generation[Symbol.asyncIterator](), /before waiting for its result/)
})

t.test('a watcher sees every delta, those from before it came too, and its error ends the request', async t => {
  const { generation, listener, calls } = start()
  const seen = []
  listener.onStep(0, STEP)
  const result = generation.result(({ index, latent }) => {
    if (seen.push([index, latent.length]) === 3) throw new Error('Enough')
  })
  t.throws(() => generation.result(() => {}), /watched once/)
  t.throws(() => generation[Symbol.asyncIterator](), /before waiting for its result/)
  for (const sample of [1, 0]) listener.onStep(sample, STEP)
  await t.rejects(result, /Enough/)
  t.strictSame(seen, [[0, 1], [1, 1], [0, 2]])
  t.strictSame(calls, ['cancel'])
})

t.test("a watcher's error ends the request on an earlier delta too", async t => {
  const { generation, listener, calls } = start()
  listener.onStep(0, STEP)
  await t.rejects(generation.result(() => { throw new Error('Enough') }), /Enough/)
  t.strictSame(calls, ['cancel'])
})

t.test('a request waits while its reader is behind', async t => {
  const { generation, calls, stepUntil } = start({ account: { grow: () => undefined } })
  const reader = generation[Symbol.asyncIterator]()
  stepUntil('pause')
  t.strictSame(calls, ['pause'])
  await reader.next()
  t.strictSame(calls, ['pause', 'resume'])
})

t.test('a request waits while memory is short', async t => {
  let makeRoom
  const room = new Promise(resolve => { makeRoom = resolve })
  const { generation, calls, stepUntil } = start({ account: { grow: () => room } })
  generation.result()
  stepUntil('pause')
  t.strictSame(calls, ['pause'])
  makeRoom()
  await room
  t.strictSame(calls, ['pause', 'resume'])
})
