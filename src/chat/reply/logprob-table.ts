import type { StepResult } from '../../engine/types.ts'
import type { TokenTable } from '../../tokenizer/token-table.ts'
import type { LogprobEntry, TokenLogprob } from '../types.ts'

const FIRST_ROWS = 16

/** A choice's log-probabilities as plain numbers, which take a tenth of what objects would, and no heap. */
export class LogprobTable implements Iterable<LogprobEntry> {
  readonly #tokens: TokenTable
  /** Each row is the sampled token and its alternatives, as pairs of id and value. A float holds any id exactly. */
  #cells = new Float32Array()
  #rowLength = 0
  #rows = 0

  constructor (tokens: TokenTable) {
    this.#tokens = tokens
  }

  get bytes (): number {
    return this.#cells.byteLength
  }

  add ({ token, logprob = NaN, topTokens, topLogprobs }: StepResult): LogprobEntry {
    const alternatives = topTokens?.length ?? 0
    this.#rowLength = 2 * (1 + alternatives)
    const start = this.#rows * this.#rowLength
    if (start === this.#cells.length) {
      const full = this.#cells
      this.#cells = new Float32Array(Math.max(FIRST_ROWS, Math.ceil(1.5 * this.#rows)) * this.#rowLength)
      this.#cells.set(full)
    }
    this.#cells[start] = token
    this.#cells[start + 1] = logprob
    for (let rank = 0; rank < alternatives; rank++) {
      this.#cells[start + 2 + 2 * rank] = topTokens?.[rank] as number
      this.#cells[start + 3 + 2 * rank] = topLogprobs?.[rank] as number
    }
    return this.#entry(this.#rows++)
  }

  * [Symbol.iterator] (): Generator<LogprobEntry> {
    for (let row = 0; row < this.#rows; row++) yield this.#entry(row)
  }

  #entry (row: number): LogprobEntry {
    const start = row * this.#rowLength
    const top = []
    for (let cell = start + 2; cell < start + this.#rowLength; cell += 2) top.push(this.#pair(cell))
    const { token, bytes, logprob } = this.#pair(start)
    return { token, bytes, logprob, top }
  }

  #pair (cell: number): TokenLogprob {
    const { token, bytes } = this.#tokens.describe(this.#cells[cell] as number)
    return { token, bytes, logprob: this.#cells[cell + 1] as number }
  }
}
