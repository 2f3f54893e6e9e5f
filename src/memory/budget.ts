// One budget for all that requests make the process hold, in three parts:
//
//   pool       What requests keep until they end. The larger a request is, the more of the pool it must leave free,
//              so a flood can shut out only requests as large as its own.
//   overdraft  When the pool is full, replies pause, but one at a time may finish in here and so free its share.
//   loans      Working memory. It comes back without waiting for the other parts, so waiting for it cannot deadlock.
import { getHeapStatistics } from 'node:v8'
import { MAX_REPLY_BYTES } from './account.ts'
import { FairSemaphore } from './fair-semaphore.ts'

/** Shares of the budget. The overdraft needs no more than one reply, and the pool has the rest. */
export const PARTS = { overdraft: 1 / 4, smallLoans: 1 / 16, largeLoans: 3 / 16 }
/** Up to this size a share may fill the pool. Each doubling beyond it must leave another step free. */
const SMALL_BYTES = 2 ** 16
const HEADROOM_STEP = 1 / 80
/** A reply counts its request's size only up to this. A crowd of them still leaves room for smaller requests. */
const MODEST_BYTES = 2 ** 19
const MOST_HEADROOM = 1 / 5
/** No share counts for more of the pool than this. So any one fits, even beside small ones, but never two such. */
const LARGEST_SHARE = 3 / 4
/** The rest of the JavaScript heap is left to garbage and to the server itself. */
const USABLE_HEAP = 1 / 2

/** What one request holds. Only its budget changes it. */
export class Share {
  bytes = 0
  replyBytes = 0
  /** The part of `bytes` that counts against the pool. */
  pooled = 0
  paused: { promise: Promise<void>, resume: () => void } | undefined
}

export class Budget {
  readonly capacity: number
  /** What a byte on the JavaScript heap is charged: more than 1 where the heap would otherwise fill first. */
  readonly heapPrice: number
  readonly #pool: number
  readonly #smallLoans: FairSemaphore
  readonly #largeLoans: FairSemaphore
  /** Longest waiting first. */
  readonly #paused = new Set<Share>()
  #overdrawn: Share | undefined
  #pooled = 0
  #held = 0

  constructor (capacity: number, heapLimit = getHeapStatistics().heap_size_limit) {
    this.capacity = capacity
    const keepable = capacity * (1 - PARTS.smallLoans - PARTS.largeLoans)
    this.heapPrice = Math.max(1, keepable / (heapLimit * USABLE_HEAP))
    this.#pool = keepable - Math.min(capacity * PARTS.overdraft, MAX_REPLY_BYTES * this.heapPrice)
    this.#smallLoans = new FairSemaphore(capacity * PARTS.smallLoans)
    this.#largeLoans = new FairSemaphore(capacity * PARTS.largeLoans)
  }

  get used (): number {
    return this.#held + this.#smallLoans.used + this.#largeLoans.used
  }

  get pausedReplies (): number {
    return this.#paused.size
  }

  /** Whether `share` could hold `bytes` more, if it is to reach `size` and others take `expected` more. */
  hasRoom (share: Share, bytes: number, size: number, expected = 0): boolean {
    return this.#pooled + expected + this.#poolable(share, bytes) <= this.#ceiling(size)
  }

  /** For bytes that `hasRoom` has allowed. */
  hold (share: Share, bytes: number): void {
    const pooled = this.#poolable(share, bytes)
    share.bytes += bytes
    share.pooled += pooled
    this.#held += bytes
    this.#pooled += pooled
  }

  /** A reply is judged mostly by its own size, so that one to a large request, once let in, is not the first to pause. */
  grow (share: Share, bytes: number): Promise<void> | undefined {
    this.hold(share, bytes)
    share.replyBytes += bytes
    if (share.paused === undefined && !this.#mayGrow(share)) {
      let resume!: () => void
      const promise = new Promise<void>(resolve => { resume = resolve })
      share.paused = { promise, resume }
      this.#paused.add(share)
    }
    return share.paused?.promise
  }

  /** A loan above the large lane's capacity runs alone there, and small ones go on beside it. */
  lend (share: Share, bytes: number, signal: AbortSignal): Promise<() => void> {
    const lane = bytes <= this.#smallLoans.capacity / 2 ? this.#smallLoans : this.#largeLoans
    return lane.claim(bytes, { owner: share, signal })
  }

  /** Loans are left to their borrowers, whose work may outlast the request. */
  release (share: Share): void {
    this.#held -= share.bytes
    this.#pooled -= share.pooled
    share.bytes = share.replyBytes = share.pooled = 0
    if (this.#overdrawn === share) this.#overdrawn = undefined
    this.#resume(share)
    for (const other of this.#paused) if (this.#mayGrow(other)) this.#resume(other)
  }

  #ceiling (size: number): number {
    const doublings = Math.log2(Math.max(1, size / SMALL_BYTES))
    return this.#pool * (1 - Math.min(MOST_HEADROOM, doublings * HEADROOM_STEP))
  }

  #poolable (share: Share, bytes: number): number {
    return share === this.#overdrawn ? 0 : Math.min(bytes, Math.floor(this.#pool * LARGEST_SHARE) - share.pooled)
  }

  /** Takes the overdraft if it is needed and free. */
  #mayGrow (share: Share): boolean {
    const size = Math.max(share.replyBytes, Math.min(share.bytes, MODEST_BYTES))
    return this.#pooled <= this.#ceiling(size) || (this.#overdrawn ??= share) === share
  }

  #resume (share: Share): void {
    this.#paused.delete(share)
    share.paused?.resume()
    share.paused = undefined
  }
}
