// Lets requests in or turns them away, charges them to the memory budget, and stops their work when they end.
import { setMaxListeners } from 'node:events'
import type { Account } from '../memory/account.ts'
import { type Budget, Share } from '../memory/budget.ts'
import { type ApiError, errors } from './errors.ts'
import { type Limits, MIB } from './settings.ts'

/** The socket, the HTTP objects and the promises of any open request. */
export const REQUEST_BYTES = 32768
/** Smaller requests are judged only against bytes that have arrived. */
const LARGE_UPLOAD_BYTES = MIB
/** An upload's declared length is believed once it has sent this much, and only for a short while. */
const EARNEST_BYTES = 32768
const BELIEVED_MILLISECONDS = 5000
/** A waiting request that is more than this many times another's size does not count against that one. */
const RIVAL_RATIO = 2
const RECHECK_RATIO = 1.25

export class Admission {
  readonly limits: Limits
  readonly budget: Budget
  readonly open = new Set<Ticket>()
  /** Those that have arrived and await their first step, oldest first, each with its size when last checked. */
  readonly waiting = new Map<Ticket, number>()
  readonly running = new Set<Ticket>()
  #refusal: ApiError | undefined

  constructor (limits: Limits, budget: Budget) {
    this.limits = limits
    this.budget = budget
  }

  /** Refuses from the headers alone what would be refused after its upload. */
  admit (declaredBytes: number): Ticket {
    if (this.#refusal) throw this.#refusal
    if (declaredBytes > this.limits.maxBodyBytes) throw errors.bodyTooLarge(this.limits.maxBodyBytes)
    const ticket = new Ticket(this, declaredBytes)
    this.checkQueue(ticket, ticket.size)
    // In a burst, it is far cheaper to turn an upload away now than when all of them are half done.
    let expected = 0
    if (declaredBytes >= LARGE_UPLOAD_BYTES) for (const other of this.open) expected += other.expectedBytes
    if (!this.budget.hasRoom(new Share(), ticket.size, ticket.size, expected)) throw errors.budgetFull(this.budget.capacity)
    ticket.reserveHeap(REQUEST_BYTES)
    this.open.add(ticket)
    return ticket
  }

  checkQueue (ticket: Ticket, size: number): void {
    const { maxQueue } = this.limits
    if (this.waiting.size < maxQueue) return
    let rivals = 0
    for (const [earlier, earlierSize] of this.waiting) {
      if (earlier === ticket) return
      if (earlierSize <= RIVAL_RATIO * size && ++rivals >= maxQueue) throw errors.queueFull(maxQueue)
    }
  }

  /** Ends every open request with `reason`, and every later one. */
  shut (reason: ApiError): void {
    this.#refusal ??= reason
    for (const ticket of this.open) ticket.close(reason)
  }
}

/** One request's place and account. Bytes count as they arrive, so a client cannot hold room by declaring a length. */
export class Ticket implements Account {
  readonly #admission: Admission
  readonly #budget: Budget
  readonly #share = new Share()
  readonly #controller = new AbortController()
  readonly signal: AbortSignal = this.#controller.signal
  readonly #declaredBytes: number
  readonly #admittedAt = performance.now()
  #receivedBytes = 0
  #isClosed = false

  constructor (admission: Admission, declaredBytes: number) {
    this.#admission = admission
    this.#budget = admission.budget
    this.#declaredBytes = declaredBytes
    // Each image and each prompt listens.
    setMaxListeners(0, this.signal)
  }

  get limits (): Limits {
    return this.#admission.limits
  }

  /** What it holds, and has said that it will send. */
  get size (): number {
    return Math.max(this.#share.bytes, REQUEST_BYTES) + this.#bytesToCome
  }

  get receivedBytes (): number {
    return this.#receivedBytes
  }

  /** What is likely still to come of the body. */
  get expectedBytes (): number {
    const isBelieved =
      this.#receivedBytes >= EARNEST_BYTES && performance.now() - this.#admittedAt < BELIEVED_MILLISECONDS
    return isBelieved ? this.#bytesToCome : 0
  }

  /** Counts bytes of the body or of a fetched image. */
  receive (bytes: number): void {
    const { maxBodyBytes } = this.limits
    if ((this.#receivedBytes += bytes) > maxBodyBytes) throw errors.bodyTooLarge(maxBodyBytes)
    this.reserve(bytes)
  }

  reserve (bytes: number): void {
    this.signal.throwIfAborted()
    if (this.#isClosed) return
    const size = this.size + bytes
    // A request's size comes out bit by bit, so its place in the queue is judged again as it grows.
    if (size > RECHECK_RATIO * (this.#admission.waiting.get(this) ?? Infinity)) this.#wait(size)
    if (!this.#budget.hasRoom(this.#share, bytes, size)) throw errors.budgetFull(this.#budget.capacity)
    this.#budget.hold(this.#share, Math.ceil(bytes))
  }

  /** For strings and objects, as opposed to buffers. */
  reserveHeap (bytes: number): void {
    this.reserve(bytes * this.#budget.heapPrice)
  }

  borrow (bytes: number, signal = this.signal): Promise<() => void> {
    return this.#budget.lend(this.#share, Math.ceil(bytes), signal)
  }

  grow (bytes: number): Promise<void> | undefined {
    return this.#isClosed ? undefined : this.#budget.grow(this.#share, Math.ceil(bytes * this.#budget.heapPrice))
  }

  enqueue (): void {
    this.signal.throwIfAborted()
    if (!this.#isClosed) this.#wait(this.size)
  }

  start (): void {
    if (this.#admission.waiting.delete(this)) this.#admission.running.add(this)
  }

  /** Gives everything back. With a reason, also stops whatever work is left. */
  close (reason?: ApiError): void {
    const { open, waiting, running } = this.#admission
    this.#isClosed = true
    for (const tickets of [open, waiting, running]) tickets.delete(this)
    if (reason) this.#controller.abort(reason)
    this.#budget.release(this.#share)
  }

  #wait (size: number): void {
    this.#admission.checkQueue(this, size)
    this.#admission.waiting.set(this, size)
  }

  get #bytesToCome (): number {
    return Math.max(0, this.#declaredBytes - this.#receivedBytes)
  }
}
