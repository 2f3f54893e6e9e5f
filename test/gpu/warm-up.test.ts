import t from 'tap'
import { readCheckpoint } from '../../src/checkpoint/checkpoint.ts'
import { warmUp } from '../../src/engine/check.ts'
import { loadEngine } from '../../src/engine/index.ts'

const { spec } = await readCheckpoint('models/demo')

// Only a GPU is warmed up in use, but the requests must suit any limits.
for (const [limits, pictures] of [[{ maxModelLen: 64 }, 1], [{ maxModelLen: 4, maxSequences: 1, kvCacheTokens: 16 }, 0]]) {
  t.test(`the warm-up fits ${JSON.stringify(limits)}, and leaves nothing running`, async t => {
    const engine = await loadEngine(spec, { device: 'cpu', threads: 1, ...limits })
    t.teardown(() => engine.close())
    t.capture(performance, 'now', () => 0)
    await warmUp(engine, spec)
    t.hasStrict(engine.stats(), { running: 0, waiting: 0, imagesEncoded: pictures })
    t.ok(engine.stats().steps >= 3)
  })
}
