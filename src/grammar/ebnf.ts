// Writes rules in XGrammar's notation. Its classes match single bytes, so UTF-8 is spelled out here.
import type { Alphabet } from './alphabet.ts'
import { type Characters, isRule, type Item, range, remembered, type Rule, UNICODE } from './rules.ts'

type ByteRange = readonly [first: number, last: number]

const ASCII = range(0, 0x7f)
const LAST_OF_LENGTH = [0x7ff, 0xffff]

const hex = (value: number, digits: number): string => value.toString(16).padStart(digits, '0')
const literal = (text: string): string => `"${text.replace(/[^\w ]/gu, one => `\\U${hex(one.codePointAt(0) as number, 8)}`)}"`
// Twice, because XGrammar takes a class of one member for a character, and encodes it as UTF-8.
const byteClass = (ranges: readonly ByteRange[]): string =>
  `[${[...ranges, ...(ranges.length === 1 ? ranges : [])].map(([first, last]) => `\\u${hex(first, 4)}-\\u${hex(last, 4)}`).join('')}]`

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
  const names = new Map([...rules.keys()].map((one, index) => [one, index === 0 ? 'root' : `r${index}`]))
  const helpers = new Map<string, string>()
  const helper = (options: readonly string[]): string => remembered(helpers, options.join(' | '), () => `h${helpers.size}`)
  const spellings = new Map<Characters, string[]>()

  const spell = (characters: Characters): string[] => remembered(spellings, characters, () => {
    const { set } = characters
    const single: ByteRange[] = [
      ...set.intersect(ASCII).ranges.map(({ min, max }) => [min, max] as const),
      ...standInsOf(characters).map(standIn => [standIn, standIn] as const)
    ]
    const multiple = set.intersect(UNICODE).without(ASCII).ranges.flatMap(({ min, max }) => [...utf8Ranges(min, max)])
    const sequence = ([lead, ...rest]: ByteRange[]): string =>
      byteClass([lead as ByteRange]) + (rest.length === 0 ? '' : ` ${helper([sequence(rest)])}`)
    return [...(single.length > 0 ? [byteClass(single)] : []), ...(multiple.length > 0 ? [helper(multiple.map(sequence))] : [])]
  })

  // After a rule, XGrammar would read a class as a look-ahead of characters and not of bytes. So only a first is inline.
  const write = (item: Item, isFirst: boolean): string[] => {
    if (typeof item === 'string') return [literal(item)]
    if (isRule(item)) return [names.get(item) as string]
    return isFirst || (item.set.isSubsetOf(ASCII) && standInsOf(item).length === 0) ? spell(item) : [helper(spell(item))]
  }
  const lines = [...rules].map(([one, options]) => {
    const written = options.flatMap(option => {
      const [first = '', ...rest] = option.filter(item => item !== '')
      const tail = rest.map(item => ` ${write(item, false)[0]}`).join('')
      return write(first, true).map(head => head + tail)
    })
    return `${names.get(one)} ::= ${written.join(' | ')}`
  })
  return [...lines, ...[...helpers].map(([body, name]) => `${name} ::= ${body}`)].join('\n')
}
