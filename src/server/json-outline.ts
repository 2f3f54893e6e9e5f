// A pass over JSON's bytes that builds nothing. It refuses what would be slow to parse, counts what parsing will
// allocate, and finds the long strings. Whether the text is JSON at all is left to JSON.parse.
import { errors } from './errors.ts'

export const JSON_LIMITS = {
  depth: 128,
  /** Twice the longest `logit_bias`. */
  fields: 32_768,
  /** Objects, arrays, keys and strings: each is an allocation. */
  items: 65_536,
  /** Values of any kind, such as the token ids of prompts. */
  values: 524_288
}

const [QUOTE, BACKSLASH, COMMA, OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY] = Buffer.from('"\\,{}[]')
const LONG_STRING_BYTES = 2048
const LONGEST_NAME = 64
/** What a long string costs a step, in bytes that take as long to read. */
const LONG_STRING_WORK = 4096

interface Level {
  isObject: boolean
  expectsKey: boolean
  fields: number
  keyStart: number
  keyEnd: number
}

/** Is given the keys that lead to a long string, with dots between, and its inside. True takes it out of the text. */
export type Lifter = (path: string, start: number, end: number) => boolean

export class JsonOutline {
  items = 0
  values = 1
  readonly #json: Buffer
  readonly #maxTextBytes: number
  readonly #lift: Lifter
  readonly #levels: Level[] = []
  #at = 0
  #liftedBytes = 0

  constructor (json: Buffer, maxTextBytes: number, lift: Lifter) {
    this.#json = json
    this.#maxTextBytes = maxTextBytes
    this.#lift = lift
  }

  /** Of what has been read, the bytes that were not lifted. */
  get textBytes (): number {
    return this.#at - this.#liftedBytes
  }

  /** Reads about `work` more bytes of text, and says whether any are left. */
  step (work: number): boolean {
    const json = this.#json
    const levels = this.#levels
    let at = this.#at
    for (let stop = at + work; at < stop && at < json.length; at++) {
      const byte = json[at]
      if (byte === QUOTE) {
        const lifted = this.#liftedBytes
        at = this.#string(at + 1)
        if (this.#liftedBytes > lifted) stop += this.#liftedBytes - lifted - LONG_STRING_WORK
      } else if (byte === COMMA) {
        if (++this.values > JSON_LIMITS.values) this.#refuse(`more than ${JSON_LIMITS.values} values`)
        const level = levels[levels.length - 1]
        if (level?.isObject) level.expectsKey = true
      } else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
        this.#open(byte === OPEN_OBJECT)
      } else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) {
        levels.pop()
      }
    }
    this.#at = Math.min(at, json.length)
    if (this.textBytes > this.#maxTextBytes) throw errors.textTooLarge(this.#maxTextBytes)
    return at < json.length
  }

  #open (isObject: boolean): void {
    this.#countItem()
    const depth = this.#levels.push({ isObject, expectsKey: isObject, fields: 0, keyStart: 0, keyEnd: 0 })
    if (depth > JSON_LIMITS.depth) this.#refuse(`more than ${JSON_LIMITS.depth} levels of nesting`)
  }

  /** Returns the place of the closing quote. */
  #string (start: number): number {
    this.#countItem()
    const json = this.#json
    let end = json.indexOf(QUOTE as number, start)
    if (end < 0) return json.length
    const mayHoldQuotes = json[end - 1] === BACKSLASH
    if (mayHoldQuotes) {
      const limit = Math.min(json.length, this.#liftedBytes + this.#maxTextBytes + 1)
      for (end = start; end < limit && json[end] !== QUOTE;) end += json[end] === BACKSLASH ? 2 : 1
    }
    const level = this.#levels[this.#levels.length - 1]
    if (level?.expectsKey) {
      level.expectsKey = false
      level.keyStart = start
      level.keyEnd = end
      if (++level.fields > JSON_LIMITS.fields) this.#refuse(`an object of more than ${JSON_LIMITS.fields} fields`)
    } else if (end - start >= LONG_STRING_BYTES && !mayHoldQuotes && this.#lift(this.#keys().join('.'), start, end)) {
      this.#liftedBytes += end - start
    }
    return end
  }

  #countItem (): void {
    if (++this.items > JSON_LIMITS.items) this.#refuse(`more than ${JSON_LIMITS.items} objects, arrays, keys and strings`)
  }

  #keys (): string[] {
    return this.#levels
      .filter(level => level.isObject)
      .map(({ keyStart, keyEnd }) => this.#json.toString('utf8', keyStart, Math.min(keyEnd, keyStart + LONGEST_NAME)))
  }

  #refuse (excess: string): never {
    throw errors.jsonTooComplex(excess, this.#keys()[0])
  }
}
