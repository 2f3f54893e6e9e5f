// How requests share the memory, the threads and the event loop that decoding needs.
import { setMaxListeners } from 'node:events'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { usableCores } from '../engine/host.ts'
import type { Account } from '../memory/account.ts'
import { FairSemaphore } from '../memory/fair-semaphore.ts'
import { MIB } from './limits.ts'
import type { MediaRequest } from './types.ts'

export const CORES = usableCores()
/** The tokenizer, name look-ups and files use libuv's pool too, so long decodes never fill it. */
const SPARE_THREADS = Math.max(1, (Number(process.env.UV_THREADPOOL_SIZE) || 4) - 1)
export const PARALLEL_DECODES = Math.min(CORES, SPARE_THREADS)
/** Work on more bytes than this can take over 50 ms. */
const SHORT_WORK_BYTES = 16 * MIB

const longWork = new FairSemaphore(PARALLEL_DECODES)
const poolThreads = new FairSemaphore(Math.max(SPARE_THREADS, PARALLEL_DECODES + 1))
const bytesInOneTurn = new FairSemaphore(8 * MIB)
const memoryWithoutAccount = new FairSemaphore(1024 * MIB)

/** One request's claims. Memory is always claimed before a thread, and never twice over, so none can deadlock. */
export class Job {
  readonly owner: object
  readonly signal: AbortSignal | undefined
  readonly #account: Account | undefined

  constructor ({ account, signal }: MediaRequest = {}) {
    this.owner = account ?? this
    this.signal = signal
    this.#account = account
    if (signal !== undefined) setMaxListeners(0, signal)
  }

  reserve (bytes: number): void {
    this.#account?.reserve(bytes)
  }

  async withMemory<T> (bytes: number, work: () => Promise<T>): Promise<T> {
    const giveBack = await (this.#account?.borrow(Math.ceil(bytes), this.signal) ?? memoryWithoutAccount.claim(bytes, this))
    try {
      return await work()
    } finally {
      giveBack()
    }
  }

  /** For `work` that takes one of libuv's threads to go through `bytes`. One thread is always left for short work. */
  onThread<T> (bytes: number, work: () => Promise<T>): Promise<T> {
    const run = (): Promise<T> => poolThreads.run(1, this, work)
    return bytes > SHORT_WORK_BYTES ? longWork.run(1, this, run) : run()
  }

  /** Goes through `data` on the event loop, a little in each turn. */
  async inSlices (data: Uint8Array, use: (slice: Uint8Array, offset: number) => void): Promise<void> {
    for (let offset = 0; offset < data.length; offset += MIB) {
      const slice = data.subarray(offset, offset + MIB)
      await bytesInOneTurn.run(slice.length, this, async () => {
        use(slice, offset)
        await nextTurn()
      })
    }
  }
}
