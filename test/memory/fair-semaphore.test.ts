import assert from 'node:assert/strict'
import { setImmediate as tick } from 'node:timers/promises'
import fc from 'fast-check'
import t from 'tap'
import { FairSemaphore } from '../../src/memory/fair-semaphore.ts'

function scene (capacity) {
  const semaphore = new FairSemaphore(capacity)
  const releases = new Map()
  return {
    claim: (name, amount, options?) => semaphore.claim(amount, options).then(release => releases.set(name, release)),
    /** Ends the claims named, and lists those that then run. */
    async after (...ended) {
      await tick()
      for (const name of ended) {
        releases.get(name)()
        releases.delete(name)
      }
      await tick()
      return [...releases.keys()].join(' ')
    }
  }
}

t.test('owners take turns', async t => {
  const { claim, after } = scene(1)
  const [a, b] = [{ owner: {} }, { owner: {} }]
  for (const name of ['a1', 'a2', 'a3', 'a4']) claim(name, 1, a)
  for (const name of ['b1', 'b2']) claim(name, 1, b)
  const order = [await after()]
  while (order.length < 6) order.push(await after(order.at(-1)))
  t.equal(order.join(' '), 'a1 a2 b1 a3 b2 a4')
})

t.test('small claims pass a large one only until what it found running has ended', async t => {
  const { claim, after } = scene(10)
  claim('first', 6)
  claim('large', 10)
  claim('early', 1)
  t.equal(await after(), 'first early')
  t.equal(await after('first'), 'early')
  claim('late', 1)
  t.equal(await after(), 'early')
  t.equal(await after('early'), 'large')
  t.equal(await after('large'), 'late')
})

t.test('a small claim waits for one of many that each run alone', async t => {
  const { claim, after } = scene(10)
  for (const name of ['huge1', 'huge2', 'huge3']) claim(name, 99)
  claim('small', 1)
  t.equal(await after(), 'huge1')
  t.equal(await after('huge1'), 'small')
  t.equal(await after('small'), 'huge2')
})

t.test('an aborted claim gives up its place', async t => {
  const { claim, after } = scene(10)
  const leaving = new AbortController()
  claim('first', 4)
  claim('second', 4)
  const left = claim('leaver', 9, { signal: leaving.signal })
  t.equal(await after('first'), 'second')
  claim('next', 9)
  leaving.abort()
  await t.rejects(left, { name: 'AbortError' })
  await t.rejects(claim('too late', 0, { signal: leaving.signal }), { name: 'AbortError' })
  t.equal(await after('second'), 'next')
})

t.test('property: the capacity holds, and every claim runs, under an endless stream of small ones', async t => {
  const job = fc.record({ amount: fc.integer({ min: 1, max: 14 }), owner: fc.nat(3), ticks: fc.nat(3) })
  await t.resolves(fc.assert(fc.asyncProperty(fc.array(job, { maxLength: 20 }), async jobs => {
    const semaphore = new FairSemaphore(10)
    const owners = [{}, {}, {}, {}]
    let [holders, left, rounds] = [0, jobs.length, 0]
    const hold = ({ amount, owner, ticks }) => semaphore.run(amount, { owner: owners[owner] }, async () => {
      holders++
      await tick()
      assert.ok(semaphore.used <= 10 || holders === 1)
      while (ticks-- > 0) await tick()
      holders--
    })
    const stream = async ticks => {
      // eslint-disable-next-line no-unmodified-loop-condition
      while (left > 0) {
        assert.ok(rounds++ < 1000, 'starved')
        await hold({ amount: 1, owner: -1, ticks })
      }
    }
    await Promise.all([stream(1), stream(2), ...jobs.map(one => hold(one).then(() => left--))])
    assert.equal(semaphore.used, 0)
  }), { seed: 1, numRuns: 100 }))
})
