// One grammar's shapes. Each kind of text has classes of its own, since classes that suited all would multiply the shapes.
import type { CharSet } from 'refa'
import { type Characters, isCharacters, type Item, remembered, type Rule } from './rules.ts'
import { HAS_STAND_IN, type Shape, STAND_INS, type TokenClasses } from './token-classes.ts'

/** Only JSON has several kinds of text, and it has no bare control characters but tab and newline. */
const MORE_STAND_INS = Array.from({ length: 0x20 }, (_, byte) => byte).filter(byte => byte !== 0x09 && byte !== 0x0a)
// eslint-disable-next-line no-control-regex
const HAS_CONTROL = /[\x00-\x08\x0b-\x1f]/
const EVERY_STAND_IN = new RegExp(HAS_STAND_IN, 'g')
/** A smaller set lets few tokens start. */
const LARGE_SET = 10

export interface Alphabet {
  shapes: Shape[]
  /** The bytes that a set matches besides its own characters. */
  standInsOf: (characters: Characters) => number[]
  /** How many shapes the engine will try, summed over the rules. */
  cost: number
}

export function alphabetOf (rules: Map<Rule, Item[][]>, tokens: TokenClasses): Alphabet {
  const items = [...new Set([...rules.values()].flat(2))]
  const spelling = items.filter(isCharacters).filter(item => item.words !== undefined)
  const setsOfKind = new Map<unknown, CharSet[]>()
  for (const { words, set } of spelling) remembered(setsOfKind, words, () => []).push(set)
  const standIns = setsOfKind.size > 1 ? [...STAND_INS, ...MORE_STAND_INS] : STAND_INS
  let partitionOfKind = new Map(Array.from(setsOfKind, ([kind, sets]) => [kind, tokens.partition(sets)]))
  if ([...new Set(partitionOfKind.values())].flatMap(({ classes }) => classes).length > standIns.length) {
    const common = tokens.partition(spelling.map(({ set }) => set))
    partitionOfKind = new Map(Array.from(setsOfKind.keys(), kind => [kind, common]))
  }

  const unused = standIns.values()
  const assigned = new Map(Array.from(new Set(partitionOfKind.values()), partition =>
    [partition, partition.classes.map(set => ({ set, standIn: unused.next().value as number }))]))
  const isUsable = ({ spelling }: Shape): boolean => standIns === STAND_INS || !HAS_CONTROL.test(spelling)
  const wordShapes = [...assigned].flatMap(([{ shapes }, classes]) => {
    const renamed = (byte: string): string => String.fromCharCode(classes[STAND_INS.indexOf(byte.charCodeAt(0))]?.standIn as number)
    const isRenamed = classes.some(({ standIn }, index) => standIn !== STAND_INS[index])
    return shapes.filter(isUsable).map(shape => isRenamed ? { ...shape, spelling: shape.spelling.replace(EVERY_STAND_IN, renamed) } : shape)
  })
  const everyClass = [...assigned.values()].flat()
  const costOf = ([first]: Item[]): number =>
    first !== undefined && isCharacters(first) && first.set.size > LARGE_SET ? partitionOfKind.get(first.words)?.shapes.length ?? 0 : 0
  return {
    shapes: [...wordShapes, ...tokens.exactShapes(items.filter(item => typeof item === 'string')).filter(isUsable)],
    standInsOf: ({ set, words }) => {
      const partition = partitionOfKind.get(words)
      const classes = partition === undefined ? everyClass : assigned.get(partition) ?? []
      return classes.filter(one => set.isSupersetOf(one.set)).map(({ standIn }) => standIn)
    },
    cost: [...rules.values()].reduce((sum, options) => sum + options.reduce((most, option) => Math.max(most, costOf(option)), 0), 0)
  }
}
