// Context-free rules over characters: what every kind of format is translated into.
import { CharSet } from 'refa'

export const MAX_CHARACTER = 0x10ffff
/** Counts above it are built from blocks of this many, so that any count takes few rules. */
const BLOCK = 64

/** Counts work against a limit, and throws past it. A step is about what one rule costs. */
export type Spend = (steps?: number) => void

export interface Rule {
  /** With none, the rule matches nothing. */
  options: Item[][]
}

export interface Characters {
  set: CharSet
  /** Names the kind of text that it spells: free text, or one pattern's. Absent where single characters will do, as for digits. */
  words?: unknown
}

/** A string stands for itself. */
export type Item = string | Rule | Characters

export const isRule = (item: Item): item is Rule => typeof item !== 'string' && 'options' in item
export const isCharacters = (item: Item): item is Characters => typeof item !== 'string' && 'set' in item

export const rule = (...options: Item[][]): Rule => ({ options })
export const range = (min: number, max: number): CharSet => CharSet.fromRange(MAX_CHARACTER, { min, max })
export const setOf = (text: string): CharSet =>
  CharSet.fromCharacters(MAX_CHARACTER, Array.from(text, one => one.codePointAt(0) as number).sort((a, b) => a - b))
export const oneOf = (text: string): Characters => ({ set: setOf(text) })

/** All that UTF-8 can hold. */
export const UNICODE = range(0, 0xd7ff).union(range(0xe000, MAX_CHARACTER))
/** What a JSON string holds without an escape. */
export const PLAIN = UNICODE.without(range(0, 0x1f)).without(setOf('"\\'))

export function remembered<Key, Value> (known: Map<Key, Value>, key: Key, make: () => Value): Value {
  if (!known.has(key)) known.set(key, make())
  return known.get(key) as Value
}

/**
 * Runs of `unit` that `then` follows. Runs share their rules, so a hundred strings with limits cost what one does.
 * The unit's options are copied into each step, which lets the engine decide a token's fate ahead of time.
 */
export class Repetition {
  readonly #unit: Rule
  readonly #known = new Map<Rule, Map<string, Rule>>()
  #blocks: Repetition | undefined

  constructor (unit: Rule) {
    this.#unit = unit
  }

  between (min: number, max: number, then: Rule = END): Rule {
    return min > max ? rule() : this.#exactly(min, this.#upTo(max - min, then))
  }

  get #ofBlocks (): Repetition {
    return (this.#blocks ??= new Repetition(rule([this.#exactly(BLOCK, END)])))
  }

  #followedBy (next: Rule): Item[][] {
    return this.#unit.options.map(option => [...option, next])
  }

  #once (key: string, then: Rule, make: () => Rule): Rule {
    return remembered(remembered(this.#known, then, () => new Map<string, Rule>()), key, make)
  }

  #exactly (count: number, then: Rule): Rule {
    if (count === 0) return then
    return this.#once(`${count}`, then, () => count <= BLOCK
      ? rule(...this.#followedBy(this.#exactly(count - 1, then)))
      : this.#ofBlocks.#exactly(Math.floor(count / BLOCK), this.#exactly(count % BLOCK, then)))
  }

  #upTo (count: number, then: Rule): Rule {
    if (count === 0) return then
    return this.#once(`up to ${count}`, then, () => {
      if (count > BLOCK && count < Infinity) {
        const blocks = Math.floor(count / BLOCK)
        return rule(
          [this.#ofBlocks.#upTo(blocks - 1, this.#upTo(BLOCK - 1, then))],
          [this.#ofBlocks.#exactly(blocks, this.#upTo(count % BLOCK, then))]
        )
      }
      const run = rule([then])
      run.options.push(...this.#followedBy(count === Infinity ? run : this.#upTo(count - 1, then)))
      return run
    })
  }
}

/** Matches the empty text. */
export const END = rule([])

function reachable (root: Rule, optionsOf: (one: Rule) => Item[][]): Map<Rule, Item[][]> {
  const found = new Map([[root, optionsOf(root)]])
  for (const options of found.values()) {
    for (const item of options.flat()) if (isRule(item) && !found.has(item)) found.set(item, optionsOf(item))
  }
  return found
}

/** The rules in use, root first, less each option that can never be finished and so would strand a reply. */
export function liveRules (root: Rule): Map<Rule, Item[][]> {
  const finishable = new Set<Rule>()
  const waiting = new Map<Rule, Array<{ owner: Rule, option: Item[] }>>()
  const canFinish = (option: Item[]): boolean =>
    option.every(item => isRule(item) ? finishable.has(item) : typeof item === 'string' || !item.set.isDisjointWith(UNICODE))
  for (const [owner, options] of reachable(root, one => one.options)) {
    for (const option of options) {
      if (canFinish(option)) finishable.add(owner)
      for (const item of option.filter(isRule)) remembered(waiting, item, () => []).push({ owner, option })
    }
  }
  for (const done of finishable) {
    for (const { owner, option } of waiting.get(done) ?? []) if (!finishable.has(owner) && canFinish(option)) finishable.add(owner)
  }
  return reachable(root, one => one.options.filter(canFinish))
}
