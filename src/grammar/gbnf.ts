// Reads llama.cpp's GBNF. XGrammar's own reader cuts a class's characters to bytes, and aborts on a mistake.
import type { CharSet } from 'refa'
import { type Item, MAX_CHARACTER, range, remembered, Repetition, rule, type Rule, setOf, UNICODE } from './rules.ts'
import { GrammarError } from './types.ts'

const BLANK = /(?:\s|#.*)*/y
const NAME = /[\w-]+/y
const DEFINITION = /[\w-]+\s*::=/y
const CHARACTER = /\\(?:x([\da-fA-F]{2})|u([\da-fA-F]{4})|U([\da-fA-F]{8})|(.))|[^\n]/uy
const COUNT = /[*+?]|\{\s*(\d{0,9})\s*(,\s*(\d{0,9})\s*)?\}/y
const NAMED_COUNTS: Record<string, [number, number]> = { '*': [0, Infinity], '+': [1, Infinity], '?': [0, 1] }
const NAMED_ESCAPES: Record<string, string> = { n: '\n', r: '\r', t: '\t' }

const characters = (set: CharSet): Item => ({ set, words: 'any' })

class GbnfReader {
  readonly #text: string
  readonly #rules = new Map<string, Rule>()
  #at = 0

  constructor (text: string) {
    this.#text = text
  }

  read (): Rule {
    const root = this.#named('root')
    for (this.#take(BLANK); this.#at < this.#text.length;) {
      if (!this.#sees(DEFINITION)) this.#fail('a rule such as root ::= "yes" | "no"')
      const { options } = this.#named(this.#take(NAME)?.[0] ?? '')
      this.#take(/\s*::=/y)
      for (const option of this.#options()) options.push(option)
    }
    for (const [name, { options }] of this.#rules) {
      if (options.length === 0) throw new GrammarError(`does not define the rule "${name.slice(0, 80)}"`)
    }
    return root
  }

  #named (name: string): Rule {
    return remembered(this.#rules, name, () => rule())
  }

  #sees (pattern: RegExp): boolean {
    pattern.lastIndex = this.#at
    return pattern.test(this.#text)
  }

  #take (pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.#at
    const found = pattern.exec(this.#text)
    this.#at += found?.[0].length ?? 0
    return found
  }

  #fail (expected: string): never {
    throw new GrammarError(`is not GBNF: line ${this.#text.slice(0, this.#at).split('\n').length} should have ${expected}`)
  }

  #options (): Item[][] {
    const options = []
    do {
      const option: Item[] = []
      while (this.#take(BLANK) !== null && !this.#sees(/[|)]|$/y) && !this.#sees(DEFINITION)) option.push(...this.#counted())
      options.push(option)
    } while (this.#take(/\|/y) !== null)
    return options
  }

  #counted (): Item[] {
    let items = this.#atom()
    for (let found; this.#take(BLANK) !== null && (found = this.#take(COUNT)) !== null;) {
      const [text, least, comma, most] = found
      const [min, max] = NAMED_COUNTS[text] ?? [Number(least), comma === undefined ? Number(least) : Number(most || Infinity)]
      items = [new Repetition(rule(items)).between(min, max)]
    }
    return items
  }

  #atom (): Item[] {
    if (this.#take(/"/y) !== null) {
      const items = []
      while (this.#take(/"/y) === null) items.push(characters(setOf(String.fromCodePoint(this.#character('a closing quote')))))
      return items
    }
    if (this.#take(/\[/y) !== null) return [characters(this.#set())]
    if (this.#take(/\./y) !== null) return [characters(UNICODE)]
    if (this.#take(/\(/y) === null) return [this.#named(this.#take(NAME)?.[0] ?? this.#fail('a string, a class, a group or a rule\'s name'))]
    const options = this.#options()
    if (this.#take(/\)/y) === null) this.#fail('a closing bracket')
    return [{ options }]
  }

  #set (): CharSet {
    const isNegated = this.#take(/\^/y) !== null
    let set = setOf('')
    while (this.#take(/\]/y) === null) {
      const first = this.#character('a closing bracket')
      const last = this.#take(/-(?!\])/y) === null ? first : this.#character('a closing bracket')
      set = set.union(last >= first ? range(first, last) : this.#fail('a range that goes upward'))
    }
    return isNegated ? UNICODE.without(set) : set
  }

  #character (ending: string): number {
    const [text, byte, short, long, escaped] = this.#take(CHARACTER) ?? this.#fail(ending)
    const hex = byte ?? short ?? long
    const point = hex === undefined ? (NAMED_ESCAPES[escaped ?? ''] ?? escaped ?? text).codePointAt(0) as number : parseInt(hex, 16)
    return point <= MAX_CHARACTER ? point : this.#fail('a Unicode character')
  }
}

export const readGbnf = (text: string): Rule => new GbnfReader(text).read()
