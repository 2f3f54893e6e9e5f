// Regular expressions as automata, which can be intersected and negated.
import { type CharSet, type Concatenation, DFA, type Element, JS, NFA, TooManyNodesError } from 'refa'
import { MAX_CHARACTER } from './rules.ts'
import { GrammarError, Unenforceable } from './types.ts'

export const MAX_PATTERN_STATES = 2500
export const ALPHABET = { maxCharacter: MAX_CHARACTER }

/** Where in the text an element is: `^` can be decided only at the first two. */
type Place = 'start' | 'later' | 'unknown'

const limited = (): DFA.LimitedNodeFactory => new DFA.LimitedNodeFactory(MAX_PATTERN_STATES)

function smallest (automaton: DFA): DFA {
  automaton.minimize()
  return automaton
}

export const intersection = (left: DFA, right: DFA): DFA => smallest(DFA.fromIntersection(left, right, limited()))

export function complement (automaton: DFA): DFA {
  const copy = automaton.copy()
  copy.complement()
  return copy
}

const codePoints = (text: string): number[] => Array.from(text, one => one.codePointAt(0) as number)
export const accepts = (automaton: DFA, text: string): boolean => automaton.test(codePoints(text))
export const anyOfWords = (words: readonly string[]): DFA => DFA.fromWords(words.map(codePoints), ALPHABET, limited())
export const edgesOf = (node: DFA.ReadonlyNode): Map<DFA.ReadonlyNode, CharSet> => node.out.invert(MAX_CHARACTER)

const hasAssertion = (element: Element): boolean =>
  element.type === 'Assertion' || ('alternatives' in element && element.alternatives.some(one => one.elements.some(hasAssertion)))

/** The texts that begin with one of the alternatives and go on as `rest`. Built backwards, so a look-ahead is an intersection. */
function language (alternatives: readonly Concatenation[], rest: NFA, place: Place): NFA {
  const union = NFA.empty(ALPHABET)
  for (const { elements } of alternatives) {
    const firstToConsume = elements.findIndex(element => element.type !== 'Assertion')
    union.unionInto(elements.reduceRight(
      (after, element, index) => prepend(element, after, firstToConsume === -1 || index <= firstToConsume ? place : 'unknown'),
      rest.copy()
    ))
  }
  return union
}

function prepend (element: Element, rest: NFA, place: Place): NFA {
  if (!hasAssertion(element)) {
    rest.prependInto(NFA.fromRegex(element, ALPHABET, {}, new NFA.LimitedNodeFactory(MAX_PATTERN_STATES)))
    return rest
  }
  if (element.type === 'Assertion' && element.kind === 'ahead') {
    const ahead = smallest(DFA.fromFA(language(element.alternatives, NFA.all(ALPHABET), place), limited()))
    return NFA.fromIntersection(rest, element.negate ? complement(ahead) : ahead)
  }
  if (element.type === 'Assertion' && element.negate && place !== 'unknown' && isAnyCharacter(element.alternatives)) {
    return place === 'start' ? rest : NFA.empty(ALPHABET)
  }
  if (element.type === 'Alternation' || (element.type === 'Quantifier' && element.max === 1)) {
    const taken = language(element.alternatives, rest, place)
    if (element.type === 'Quantifier' && element.min === 0) taken.unionInto(rest)
    return taken
  }
  throw new Unenforceable('a look-behind, a word boundary, or an assertion inside a repeated group')
}

function isAnyCharacter ([only, ...others]: readonly Concatenation[]): boolean {
  const [element, ...more] = only?.elements ?? []
  return others.length + more.length === 0 && element?.type === 'CharacterClass' && element.characters.isAll
}

/** Python's spellings, and its escapes of any punctuation, which JavaScript's Unicode mode refuses. */
function asJavaScript (pattern: string): string {
  return pattern.replace(/\\[^]|\(\?P</g, found => {
    if (found === '(?P<') return '(?<'
    if (/\\[ -/:-@[-`{-~]/.test(found)) return `\\x${found.charCodeAt(1).toString(16)}`
    return { '\\A': '^', '\\Z': '$', '\\z': '$' }[found] ?? found
  })
}

function parse (pattern: string): readonly Concatenation[] {
  const [, flags = '', source = ''] = /^(?:\(\?([is]+)\))?([^]*)/.exec(pattern) ?? []
  let parser: JS.Parser
  try {
    parser = JS.Parser.fromLiteral({ source: asJavaScript(source), flags: `u${flags}` })
  } catch (error) {
    throw new GrammarError(`has a pattern that is not a regular expression: ${(error as Error).message.slice(-200)}`)
  }
  const { alternatives } = parser.parse({ backreferences: 'unknown', simplify: false }).expression
  const hasUnknown = (list: readonly Concatenation[]): boolean => list.some(({ elements }) =>
    elements.some(element => element.type === 'Unknown' || ('alternatives' in element && hasUnknown(element.alternatives))))
  if (hasUnknown(alternatives)) throw new Unenforceable('a back-reference')
  return alternatives
}

/** `search` is JSON Schema's meaning, where a match anywhere will do. Unenforceable's message names the feature. */
export function automatonOf (pattern: string, meaning: 'whole' | 'search'): DFA {
  try {
    const alternatives = parse(pattern)
    const rest = meaning === 'whole' ? NFA.emptyWord(ALPHABET) : NFA.all(ALPHABET)
    const texts = language(alternatives, rest, 'start')
    if (meaning === 'search') {
      const later = language(alternatives, rest, 'later')
      const skipped = NFA.all(ALPHABET)
      skipped.withoutEmptyWord()
      later.prependInto(skipped)
      texts.unionInto(later)
    }
    return smallest(DFA.fromFA(texts, limited()))
  } catch (error) {
    throw error instanceof TooManyNodesError ? new Unenforceable(`more than ${MAX_PATTERN_STATES} states`) : error
  }
}
