export interface ClaimOptions {
  /** Claims with one owner start in order, and share its turns. Unset, the claim is its own owner. */
  owner?: object
  signal?: AbortSignal
}

interface Claim {
  amount: number
  owner: object
  start: () => void
}

/** A claim whose turn has come, but which does not fit yet. */
interface Turn {
  claim: Claim
  /** What was running when the turn came, and has not ended. */
  ahead: Set<Claim>
}

/**
 * A semaphore over an amount, in which owners take turns. While the claim whose turn it is waits for those that it
 * found running, smaller ones that fit pass it. After that none does, so it waits at most for two rounds of holders.
 * A claim above the whole capacity runs alone.
 */
export class FairSemaphore {
  readonly capacity: number
  /** Each owner's waiting claims, with the owners in the order of their turns. */
  readonly #queues = new Map<object, Set<Claim>>()
  readonly #running = new Set<Claim>()
  #turn: Turn | undefined
  #used = 0

  constructor (capacity: number) {
    this.capacity = capacity
  }

  get used (): number {
    return this.#used
  }

  /** Resolves to the function that gives the amount back. Calling that again does nothing. */
  claim (amount: number, { owner = {}, signal }: ClaimOptions = {}): Promise<() => void> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted()
      const leave = (): void => {
        this.#dequeue(claim)
        reject(signal?.reason)
        this.#startWhatFits()
      }
      const start = (): void => {
        signal?.removeEventListener('abort', leave)
        resolve(() => this.#release(claim))
      }
      const claim = { amount, owner, start }
      this.#queues.set(owner, (this.#queues.get(owner) ?? new Set<Claim>()).add(claim))
      signal?.addEventListener('abort', leave, { once: true })
      this.#startWhatFits()
    })
  }

  /** Holds the amount while `work` runs. */
  async run<T> (amount: number, options: ClaimOptions, work: () => Promise<T>): Promise<T> {
    const release = await this.claim(amount, options)
    try {
      return await work()
    } finally {
      release()
    }
  }

  #release (claim: Claim): void {
    if (!this.#running.delete(claim)) return
    this.#used = this.#running.size === 0 ? 0 : this.#used - claim.amount
    // Before it stops counting as ahead, so that small claims get in between two that each fill the capacity.
    this.#letSmallerPass()
    this.#turn?.ahead.delete(claim)
    this.#startWhatFits()
  }

  #startWhatFits (): void {
    for (const claim of this.#firstClaims()) {
      if (!this.#fits(claim)) {
        if (this.#turn?.claim !== claim) this.#turn = { claim, ahead: new Set(this.#running) }
        return this.#letSmallerPass()
      }
      this.#start(claim)
    }
    this.#turn = undefined
  }

  #letSmallerPass (): void {
    while (this.#turn !== undefined && this.#turn.ahead.size > 0) {
      let smallest = this.#turn.claim
      for (const claim of this.#firstClaims()) if (claim.amount < smallest.amount) smallest = claim
      if (smallest === this.#turn.claim || !this.#fits(smallest)) return
      this.#start(smallest)
    }
  }

  /** One for each owner. An owner that is sent to the back meanwhile comes up again. */
  * #firstClaims (): Generator<Claim> {
    for (const [first] of this.#queues.values()) yield first as Claim
  }

  #fits ({ amount }: Claim): boolean {
    return this.#used === 0 || this.#used + amount <= this.capacity
  }

  #start (claim: Claim): void {
    const rest = this.#dequeue(claim)
    if (this.#queues.delete(claim.owner)) this.#queues.set(claim.owner, rest)
    this.#running.add(claim)
    this.#used += claim.amount
    claim.start()
  }

  /** Returns the owner's other claims. */
  #dequeue (claim: Claim): Set<Claim> {
    const queue = this.#queues.get(claim.owner) as Set<Claim>
    queue.delete(claim)
    if (queue.size === 0) this.#queues.delete(claim.owner)
    return queue
  }
}
