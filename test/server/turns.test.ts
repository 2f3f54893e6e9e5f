import { setImmediate as nextTurn } from 'node:timers/promises'
import t from 'tap'
import { awaitStart } from '../../src/server/turns.ts'

t.test('a crowd of requests starts over many turns, and one of another size does not wait for it', async t => {
  let started = 0
  const crowd = Array.from({ length: 1000 }, () => awaitStart(4000).then(() => started++))
  await nextTurn()
  t.ok(started > 0 && started < 50, `${started} in the first turn`)
  await Promise.all([awaitStart(200), awaitStart(1500), awaitStart(50_000)])
  t.ok(started < 100, `${started} before the others`)
  await Promise.all(crowd)
})
