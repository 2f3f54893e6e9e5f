// What a reply holds in memory, here and in the engine.
import type { StepResult } from '../../engine/types.ts'
import { InputError } from '../../input-error.ts'
import { MAX_REPLY_BYTES } from '../../memory/account.ts'
import type { GenerationPlan } from '../generation.ts'
import type { Delta } from '../types.ts'

/** A step's id, and its text in the content and in the trace. A grammar's matcher keeps more for each. */
const STEP_BYTES = 160
const MATCHED_STEP_BYTES = 1024
/** An id and a value, in a table that grows by half. */
const LOGPROB_BYTES = 12
const MAP_BYTES = 300
/** A delta, and each of its log-probabilities, until it is read. */
const UNREAD_BYTES = { delta: 300, logprob: 80 }
/** The request waits while more than this is unread. */
const MAX_UNREAD_BYTES = 2 ** 17
/** The account is told in lots of this size. */
const LOT_BYTES = 2 ** 13

export class ReplyMeter {
  awaitsMemory = false
  readonly #plan: GenerationPlan
  readonly #onMemory: () => void
  #replyBytes = 0
  #unreadBytes = 0
  #mostUnreadBytes = 0
  #unchargedBytes = 0

  constructor (plan: GenerationPlan, onMemory: () => void) {
    this.#plan = plan
    this.#onMemory = onMemory
  }

  get readerIsBehind (): boolean {
    return this.#plan.account !== undefined && this.#unreadBytes > MAX_UNREAD_BYTES
  }

  /** Throws once the reply is too large. */
  count ({ vector, maps }: StepResult, { logprob, latent, blocks }: Delta, isKept: boolean): void {
    const { width, params, rules: { constraints } } = this.#plan
    const logprobs = logprob === undefined ? 0 : 1 + logprob.top.length
    const mapBytes = maps?.reduce((sum, map) => sum + map.byteLength + MAP_BYTES, 0) ?? 0
    // The engine keeps each fed-back vector too, to resume after preemption.
    const vectorBytes = (vector?.byteLength ?? 0) + (latent === undefined ? 0 : width * Float32Array.BYTES_PER_ELEMENT)
    const isMatched = blocks.some(({ type }) => type === 'arguments' || (type === 'content' && constraints?.answer !== undefined))
    if (isKept) this.#unreadBytes += UNREAD_BYTES.delta + logprobs * UNREAD_BYTES.logprob
    const newlyUnread = Math.max(0, this.#unreadBytes - this.#mostUnreadBytes)
    this.#mostUnreadBytes += newlyUnread
    const bytes = STEP_BYTES + (isMatched ? MATCHED_STEP_BYTES : 0) + vectorBytes + mapBytes + logprobs * LOGPROB_BYTES + newlyUnread
    if ((this.#replyBytes += bytes) > MAX_REPLY_BYTES) {
      throw new InputError(
        `The reply passed the limit of ${MAX_REPLY_BYTES / 2 ** 20} MiB. Ask for fewer samples, steps, vectors, maps or log-probabilities.`,
        { param: params.maxTokens, code: 'reply_too_large' }
      )
    }
    this.#charge(bytes)
  }

  countRead (): void {
    this.#unreadBytes = 0
  }

  #charge (bytes: number): void {
    if ((this.#unchargedBytes += bytes) < LOT_BYTES) return
    const room = this.#plan.account?.grow(this.#unchargedBytes)
    this.#unchargedBytes = 0
    if (room === undefined || this.awaitsMemory) return
    this.awaitsMemory = true
    room.then(() => {
      this.awaitsMemory = false
      this.#onMemory()
    })
  }
}
