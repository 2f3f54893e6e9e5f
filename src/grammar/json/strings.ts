import { type CharSet, type DFA, TooManyNodesError } from 'refa'
import { automatonRules } from '../automaton-rules.ts'
import { accepts, anyOfWords, automatonOf, complement, intersection, MAX_PATTERN_STATES } from '../patterns.ts'
import { type Item, oneOf, PLAIN, remembered, Repetition, rule, type Rule, type Spend } from '../rules.ts'
import { Unenforceable } from '../types.ts'
import { STRING_FORMATS, UNENFORCEABLE_FORMATS } from './formats.ts'
import { type Attempt, type Clause, countBounds, EXCLUDED_VALUES, malformed, unenforceable } from './schema.ts'

const ESCAPED = [...'"\\\b\f\n\r\t']
const HEX = oneOf('0123456789abcdefABCDEF')
const STEPS_A_STATE = 4
const CLOSING_QUOTE = rule(['"'])
/** A surrogate comes only in a pair, which counts as one character. */
const ESCAPE = rule(
  [oneOf('"\\/bfnrt')],
  ['u', oneOf('0123456789abcefABCEF'), HEX, HEX, HEX],
  ['u', oneOf('dD'), rule([oneOf('01234567')], [oneOf('89abAB'), HEX, HEX, '\\u', oneOf('dD'), oneOf('cdefCDEF')]), HEX, HEX]
)

const formatAutomata = new Map<string, DFA>()

/** What a string must be. Without an automaton, only its length is bound. */
export interface StringShape {
  automaton: DFA | undefined
  minLength: number
  maxLength: number
}

export function admitsString ({ automaton, minLength, maxLength }: StringShape, text: string): boolean {
  const { length } = [...text]
  return length >= minLength && length <= maxLength && (automaton === undefined || accepts(automaton, text))
}

export function narrowed (shape: StringShape, automaton: DFA): StringShape {
  try {
    return { ...shape, automaton: shape.automaton === undefined ? automaton : intersection(shape.automaton, automaton) }
  } catch (error) {
    throw error instanceof TooManyNodesError ? unenforceable('pattern', `more than ${MAX_PATTERN_STATES} states`) : error
  }
}

export class StringRules {
  readonly #free = new Repetition(rule([{ set: PLAIN, words: 'free' }], ['\\', ESCAPE]))
  readonly #patterns = new Map<string, DFA>()
  readonly #known = new Map<DFA, Map<string, Rule>>()
  readonly #spend: Spend

  constructor (spend: Spend) {
    this.#spend = spend
  }

  pattern (source: unknown, keyword: string): DFA {
    if (typeof source !== 'string') malformed(keyword, 'a string')
    try {
      return remembered(this.#patterns, source, () => {
        const automaton = automatonOf(source, 'search')
        this.#spend(STEPS_A_STATE * automaton.countNodes())
        return automaton
      })
    } catch (error) {
      throw error instanceof Unenforceable ? unenforceable(keyword, error.message) : error
    }
  }

  shape (clauses: readonly Clause[], attempt: Attempt): StringShape {
    const [minLength, maxLength] = countBounds(clauses, 'Length')
    let shape: StringShape = { automaton: undefined, minLength, maxLength }
    const narrow = (automaton: () => DFA): void => { shape = attempt(() => narrowed(shape, automaton())) ?? shape }
    for (const { pattern, format: name, [EXCLUDED_VALUES]: excluded = [] } of clauses) {
      if (UNENFORCEABLE_FORMATS.has(name)) attempt(() => { throw unenforceable('format', `the value "${name}"`) })
      const format = STRING_FORMATS.get(name)
      if (format !== undefined) narrow(() => remembered(formatAutomata, format.pattern, () => automatonOf(format.pattern, 'whole')))
      shape.maxLength = Math.min(shape.maxLength, format?.maxLength ?? Infinity)
      if (pattern != null) narrow(() => this.pattern(pattern, 'pattern'))
      const words = excluded.filter(value => typeof value === 'string')
      if (words.length > 0) narrow(() => complement(anyOfWords(words)))
    }
    return shape
  }

  /** With its quotes. */
  items ({ automaton, minLength, maxLength }: StringShape, spellsWords = true): Item[] {
    if (automaton === undefined) return ['"', this.#free.between(minLength, maxLength, CLOSING_QUOTE)]
    const spell = (set: CharSet): Item[][] => [
      [{ set: set.intersect(PLAIN), words: spellsWords ? automaton : undefined }],
      ...ESCAPED.filter(one => set.has(one.charCodeAt(0))).map(one => [JSON.stringify(one).slice(1, -1)])
    ]
    return ['"', remembered(remembered(this.#known, automaton, () => new Map<string, Rule>()), `${minLength} ${maxLength}`, () =>
      automatonRules(automaton, { spell, then: CLOSING_QUOTE, spend: this.#spend, minLength, maxLength }))]
  }
}
