/** Knuth-Morris-Pratt over one string, so that time stays linear whatever the string. */
class Matcher {
  readonly text: string
  matched = 0
  /** For each length matched, the longest shorter match that it ends with. Filled in as matches grow. */
  readonly #fallback = [0, 0]

  constructor (text: string) {
    this.text = text
  }

  /** Whether the whole string has now matched. */
  advance (code: number): boolean {
    this.matched = this.#next(this.matched, code)
    if (this.matched === this.#fallback.length) this.#fallback.push(this.#next(this.#fallback.at(-1) as number, code))
    return this.matched === this.text.length
  }

  #next (matched: number, code: number): number {
    while (matched > 0 && this.text.charCodeAt(matched) !== code) matched = this.#fallback[matched] as number
    return this.text.charCodeAt(matched) === code ? matched + 1 : 0
  }
}

/** Passes text on up to the first stop string, holding back whatever may yet become one. */
export class StopFilter {
  /** The string that stopped the text. */
  match: string | undefined
  /** While false, matches are let through. */
  armed = true
  readonly #matchers: Matcher[]
  readonly #includesMatch: boolean
  #held = ''

  constructor (stop: readonly string[], includesMatch = false) {
    this.#includesMatch = includesMatch
    // Of two that end together, the longer starts first.
    this.#matchers = stop.map(text => new Matcher(text)).sort((a, b) => b.text.length - a.text.length)
  }

  push (text: string): string {
    if (this.#matchers.length === 0) return text
    if (this.match !== undefined) return ''
    const pending = this.#held + text
    for (let index = this.#held.length; index < pending.length; index++) {
      for (const matcher of this.#matchers) {
        if (!matcher.advance(pending.charCodeAt(index)) || !this.armed) continue
        this.match = matcher.text
        this.#held = ''
        return pending.slice(0, index + 1 - (this.#includesMatch ? 0 : matcher.text.length))
      }
    }
    const safe = pending.length - this.#matchers.reduce((most, { matched }) => Math.max(most, matched), 0)
    this.#held = pending.slice(safe)
    return pending.slice(0, safe)
  }

  /** At the end of the text: what was held back. */
  flush (): string {
    const held = this.#held
    this.#held = ''
    for (const matcher of this.#matchers) matcher.matched = 0
    return held
  }
}
