import { wasCutOff } from '../answers.ts'
import { figure, tablesAsText } from '../report/table.ts'
import type { Completion } from '../wire.ts'
import type { Item } from './item.ts'
import type { Result } from './result-file.ts'

const ROWS_SHOWN = 10

export class Tally {
  done = 0
  /** From an earlier run. */
  kept = 0
  failed = 0
  cutOff = 0
  readonly #failures: string[][] = []
  readonly #skipped: Map<string, number>
  readonly #startedAt = performance.now()
  #endedAt = Infinity

  constructor (skipped = new Map<string, number>()) {
    this.#skipped = skipped
  }

  get itemsPerSecond (): number {
    return this.done * 1000 / (this.#endedAt - this.#startedAt)
  }

  count ({ place }: Item, { response, error }: Result): void {
    this.#endedAt = performance.now()
    if (error) {
      if (this.failed++ < ROWS_SHOWN) this.#failures.push([error.code === 'invalid_item' ? error.message : `${place}: ${error.message}`])
      return
    }
    this.done++
    const body = response?.body as Partial<Completion & { status: string }> | null
    if (body?.status === 'incomplete' || body?.choices?.some((choice) => wasCutOff(choice.finish_reason))) this.cutOff++
  }

  toString (): string {
    const counts = Object.entries({
      'kept from an earlier run': this.kept,
      'cut off by the token limit': this.cutOff,
      failed: this.failed
    }).filter(([, count]) => count > 0).map(([label, count]) => `, ${count} ${label}`)
    return `${this.done} done at ${figure(this.itemsPerSecond)} a second${counts.join('')}\n` + tablesAsText([{
      title: this.failed > ROWS_SHOWN ? `The first ${ROWS_SHOWN} failures` : 'Failures',
      head: ['Cause'],
      rows: this.#failures
    }, {
      title: 'Skipped, as no picture, PDF or video',
      head: ['Ending', 'Files'],
      rows: [...this.#skipped].sort((a, b) => b[1] - a[1]).slice(0, ROWS_SHOWN)
        .map(([extension, count]) => [extension || 'none', String(count)])
    }])
  }
}
