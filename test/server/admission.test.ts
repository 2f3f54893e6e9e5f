import { setImmediate } from 'node:timers/promises'
import fc from 'fast-check'
import t from 'tap'
import { MAX_REPLY_BYTES } from '../../src/memory/account.ts'
import { Budget } from '../../src/memory/budget.ts'
import { Admission } from '../../src/server/admission.ts'
import { errors } from '../../src/server/errors.ts'
import { DEFAULT_SETTINGS, MIB } from '../../src/server/settings.ts'

const CAPACITY = 2048 * MIB
const create = (limits = {}, heapLimit = Infinity) =>
  new Admission({ ...DEFAULT_SETTINGS, ...limits }, new Budget(CAPACITY, heapLimit))

/** A request that shows its size only once it is queued, as a small body with a large picture does. */
function queue (admission, bytes) {
  let ticket
  try {
    ticket = admission.admit(0)
    ticket.enqueue()
    ticket.reserve(bytes)
    return ticket
  } catch (error) {
    ticket?.close()
    if (error.status !== 429) throw error
  }
}

function flood (admission, bytes) {
  const tickets = []
  for (let ticket; (ticket = queue(admission, bytes));) tickets.push(ticket)
  return tickets
}

t.test('an upload holds room by sending, not by declaring', async t => {
  const admission = new Admission(DEFAULT_SETTINGS, new Budget(200 * MIB))
  const upload = admission.admit(70 * MIB)
  upload.receive(100)
  admission.admit(50 * MIB).close()
  upload.receive(MIB)
  t.throws(() => admission.admit(50 * MIB), { status: 429 }, 'once it is under way, large newcomers are turned away')
})

t.test('a request of any size fits beside small ones, and they beside it', async t => {
  const admission = create()
  const tickets = [1000, 10 * CAPACITY, 1000, MIB].map(bytes => queue(admission, bytes))
  t.ok(tickets.every(Boolean))
  t.notOk(queue(admission, 10 * CAPACITY), 'but not a second such')
  for (const ticket of tickets) ticket.close()
  t.same([admission.budget.used, admission.open.size, admission.waiting.size], [0, 0, 0])
})

t.test('no mix of floods shuts out a request of a quarter their size, by bytes or by count', async t => {
  const sizes = fc.array(fc.integer({ min: 18, max: 28 }).map(power => 2 ** power), { minLength: 1, maxLength: 4 })
  fc.assert(fc.property(sizes, fc.constantFrom(4, 64, 1024), (floods, maxQueue) => {
    const admission = create({ maxQueue })
    for (const bytes of floods) flood(admission, bytes)
    const bystander = queue(admission, Math.min(4 * MIB, Math.min(...floods) / 4))
    return bystander !== undefined && bystander.grow(50_000) === undefined && admission.budget.used <= CAPACITY / 2
  }), { seed: 1, numRuns: 40 })
  t.equal(flood(create({ maxQueue: 7 }), MIB).length, 7, 'and equals are held to the count')
})

t.test('nor do the first bytes of all their replies', async t => {
  const admission = create({ maxQueue: Infinity })
  for (const ticket of flood(admission, MIB)) while (ticket.grow(8192) === undefined && ticket.size < 2 * MIB);
  t.ok(admission.budget.pausedReplies > 0)
  t.ok(queue(admission, MIB / 8))
})

t.test('the JavaScript heap cannot fill before the budget does', async t => {
  const admission = create({}, 512 * MIB)
  let held = 0
  t.throws(() => {
    for (;; held += MIB) admission.admit(0).reserveHeap(MIB)
  }, { status: 429 })
  t.ok(held > 128 * MIB && held < 256 * MIB, `${held / MIB} MiB`)
})

t.test('small loans pass one that is larger than the whole budget', async t => {
  const admission = create()
  const giveBack = await admission.admit(0).borrow(2 * CAPACITY)
  const waiter = admission.admit(0)
  const large = waiter.borrow(100 * MIB)
  ;(await admission.admit(0).borrow(MIB))()
  waiter.close(errors.clientLeft())
  await t.rejects(large, { status: 499 })
  giveBack()
})

t.test('any mix of reserving, borrowing, growing and leaving ends, within the budget', async t => {
  const STEP = 4 * MIB
  const job = fc.record({
    reserved: fc.nat(120).map(mib => mib * MIB),
    loans: fc.array(fc.nat(384).map(mib => mib * MIB), { maxLength: 3 }),
    steps: fc.nat(MAX_REPLY_BYTES / STEP),
    leavesAfter: fc.option(fc.nat(100), { freq: 2 })
  })
  let pauses = 0
  await fc.assert(fc.asyncProperty(fc.array(job, { minLength: 20, maxLength: 40 }), async jobs => {
    const admission = create()
    let open = 0
    let peak = 0
    const run = async (ticket, { loans, steps }) => {
      await Promise.all(loans.map(bytes => ticket.borrow(bytes).then(giveBack => setImmediate().then(giveBack))))
      for (let step = 0; step < steps; step++) {
        const pause = ticket.grow(STEP)
        if (pause) pauses++
        peak = Math.max(peak, admission.budget.used)
        await (pause ?? setImmediate())
      }
    }
    const tickets = jobs.map(job => {
      const ticket = queue(admission, job.reserved)
      if (ticket === undefined) return undefined
      open++
      run(ticket, job).catch(() => {}).then(() => { ticket.close(); open-- })
      return ticket
    })
    for (let turn = 0; turn < 10_000; turn++) {
      for (const [i, job] of jobs.entries()) if (job.leavesAfter === turn) tickets[i]?.close(errors.clientLeft())
      await setImmediate()
      if (open === 0 && admission.budget.used === 0) return peak <= CAPACITY
    }
    return false
  }), { seed: 4, numRuns: 40 })
  t.ok(pauses > 100, `replies paused ${pauses} times`)
})
