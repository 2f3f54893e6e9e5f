// Writes rules over characters as XGrammar's rules over bytes.
import type { Alphabet } from './alphabet.ts'
import { type ByteRange, Notation, type Reference, type Term } from './notation.ts'
import { type Characters, isRule, type Item, range, remembered, type Rule, UNICODE } from './rules.ts'

const ASCII = range(0, 0x7f)
const LAST_OF_LENGTH = [0x7ff, 0xffff]

/** Splits characters beyond ASCII into runs whose encodings are a range at each byte. */
function * utf8Ranges (first: number, last: number): Generator<ByteRange[]> {
  const cuts = LAST_OF_LENGTH.filter(cut => first <= cut && cut < last)
  for (const low of [0x3f, 0xfff, 0x3ffff]) {
    if ((first | low) === (last | low)) break
    if ((first & low) !== 0) cuts.push(first | low)
    else if ((last & low) !== low) cuts.push((last & ~low) - 1)
  }
  const [cut] = cuts
  if (cut === undefined) {
    const lastBytes = Buffer.from(String.fromCodePoint(last))
    yield Array.from(Buffer.from(String.fromCodePoint(first)), (byte, index) => [byte, lastBytes[index] as number])
  } else {
    yield * utf8Ranges(first, cut)
    yield * utf8Ranges(cut + 1, last)
  }
}

export function writeEbnf (rules: Map<Rule, Item[][]>, { standInsOf }: Alphabet): string {
  const notation = new Notation()
  const references = new Map(Array.from(rules, ([one, options], index): [Rule, Reference] =>
    [one, { name: index === 0 ? 'root' : `r${index}`, isFlat: !options.some(option => option.some(isRule)) }]))
  const spellings = new Map<Characters, Term[]>()
  const sequence = ([lead, ...rest]: ByteRange[]): Term[] => [[lead as ByteRange], ...(rest.length === 0 ? [] : [notation.helper([sequence(rest)])])]

  /** The ways to write one of the characters. */
  const spell = (characters: Characters): Term[] => remembered(spellings, characters, () => {
    const { set } = characters
    const single: ByteRange[] = [
      ...set.intersect(ASCII).ranges.map(({ min, max }) => [min, max] as const),
      ...standInsOf(characters).map(standIn => [standIn, standIn] as const)
    ]
    const multiple = set.intersect(UNICODE).without(ASCII).ranges.flatMap(({ min, max }) => [...utf8Ranges(min, max)])
    return [...(single.length > 0 ? [single] : []), ...(multiple.length > 0 ? [notation.helper(multiple.map(sequence))] : [])]
  })

  const waysToWrite = (item: Item): Term[] => typeof item === 'string' ? [item] : isRule(item) ? [references.get(item) as Reference] : spell(item)
  // After a rule, XGrammar would take a class for a look-ahead of characters and not of bytes.
  const later = (item: Item): Term => {
    const ways = waysToWrite(item)
    const isSafe = typeof item === 'string' || isRule(item) || (item.set.isSubsetOf(ASCII) && standInsOf(item).length === 0)
    return isSafe ? ways[0] as Term : notation.helper(ways.map(way => [way]))
  }
  for (const [one, options] of rules) {
    notation.define((references.get(one) as Reference).name, options.flatMap(option => {
      const [first = '', ...rest] = option.filter(item => item !== '')
      const tail = rest.map(later)
      return waysToWrite(first).map(head => [head, ...tail])
    }))
  }
  return notation.text
}
