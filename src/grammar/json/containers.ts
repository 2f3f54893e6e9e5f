// Rules for objects and arrays.
import type { DFA } from 'refa'
import { accepts, anyOfWords, complement } from '../patterns.ts'
import { type Item, remembered, Repetition, rule, type Rule, type Spend } from '../rules.ts'
import { BREAK, COLON } from './layout.ts'
import {
  asSchema, type Attempt, type Clause, countBounds, DERIVED, mapAt, requiredBy, type Schema, schemaAt, schemasAt, unenforceable
} from './schema.ts'
import { admitsString, narrowed, type StringRules, type StringShape } from './strings.ts'

const STEPS_A_PAIR = 0.07

/** What a container needs of the translation that it is part of. */
export interface Translation {
  value: (schemas: readonly Schema[]) => Rule
  /** The keys that all of these `propertyNames` admit. */
  keyShape: (schemas: readonly Schema[]) => StringShape
  spend: Spend
  strings: StringRules
  attempt: Attempt
}

interface KeyPattern {
  clause: Clause
  automaton: DFA
  schema: Schema
}

function refuseKeywords (clauses: readonly Clause[], keyword: string, isHarmless: (value: unknown) => boolean, attempt: Attempt): void {
  if (clauses.some(({ [keyword]: value }) => value != null && !isHarmless(value))) attempt(() => { throw unenforceable(keyword) })
}

/** For a key that matches these patterns, and is `name` if the schema lists it. */
function valueSchemas (clauses: readonly Clause[], matched: readonly KeyPattern[], name?: string): Schema[] {
  return clauses.flatMap(clause => {
    const properties = mapAt(clause, 'properties')
    const own = matched.filter(pattern => pattern.clause === clause).map(pattern => pattern.schema)
    if (name !== undefined && Object.hasOwn(properties, name)) own.unshift(asSchema(properties[name], 'properties'))
    return own.length > 0 ? own : schemaAt(clause, 'additionalProperties')
  })
}

/** A member whose key is not listed. An object that lists its properties gets one only if its schema invites it. */
function otherMembers (
  clauses: readonly Clause[], names: string[], patterns: readonly KeyPattern[], keys: StringShape, { value, strings, spend }: Translation
): Item[][] {
  const takesAnyKey = clauses.some(clause => Boolean(clause.additionalProperties)) ||
    clauses.every(clause => DERIVED in clause || (clause.properties == null && clause.patternProperties == null))
  let regions = [{ shape: keys, matched: [] as KeyPattern[] }]
  for (const pattern of patterns) {
    regions = regions.flatMap(({ shape, matched }) => {
      spend()
      return [
        { shape: narrowed(shape, pattern.automaton), matched: [...matched, pattern] },
        { shape: narrowed(shape, complement(pattern.automaton)), matched }
      ]
    }).filter(({ shape }) => shape.automaton?.isEmpty === false)
  }
  return regions.flatMap(({ shape, matched }) => {
    const schemas = valueSchemas(clauses, matched)
    if (schemas.includes(false) || (matched.length === 0 && !takesAnyKey)) return []
    const key = names.length === 0 ? strings.items(shape) : strings.items(narrowed(shape, complement(anyOfWords(names))), false)
    return [[...key, COLON, value(schemas)]]
  })
}

/** Listed properties come in their schema's order, and any others after them. */
export function objectItems (clauses: readonly Clause[], translation: Translation): Item[] {
  const { value, keyShape, strings, attempt, spend } = translation
  refuseKeywords(clauses, 'unevaluatedProperties', setting => setting === true, attempt)
  const required = new Set(clauses.flatMap(requiredBy))
  const names = [...new Set([...clauses.flatMap(clause => Object.keys(mapAt(clause, 'properties'))), ...required])]
  const patterns = clauses.flatMap(clause => Object.entries(mapAt(clause, 'patternProperties')).flatMap(([source, schema]) =>
    attempt(() => ({ clause, automaton: strings.pattern(source, 'patternProperties'), schema: asSchema(schema, 'patternProperties') })) ?? []))
  const keys = keyShape(clauses.flatMap(clause => schemaAt(clause, 'propertyNames')))
  const others = rule(...otherMembers(clauses, names, patterns, keys, translation))
  const [least, max] = countBounds(clauses, 'Properties')
  const min = attempt(() => {
    // Unlisted keys could repeat, so only one of them is sure to count.
    if (others.options.length > 0 && least > required.size + 1) throw unenforceable('minProperties', 'keys that are not listed')
    return least
  }) ?? 0
  // After each optional property, any later one may come, and the engine works that out afresh for each.
  spend((names.length - required.size) ** 2 * STEPS_A_PAIR)
  const lastRequired = names.findLastIndex(name => required.has(name))
  const close = rule([BREAK, '}'])
  const moreOthers = new Repetition(rule([',', BREAK, others]))
  const mayClose = (index: number, count: number): Item[][] => (index > lastRequired && count >= min ? [[close]] : [])

  // One rule for each next property and count so far, filled in as they are reached.
  const members = new Map<string, [Rule, number, number]>()
  const member = (index: number, count: number): Rule => {
    const counted = max === Infinity ? Math.min(count, min) : count
    return remembered(members, `${index} ${counted}`, (): [Rule, number, number] => [rule(), index, counted])[0]
  }
  const body = rule([BREAK, member(0, 0)], ...mayClose(0, 0))
  for (const [{ options }, index, count] of members.values()) {
    spend()
    const name = names[index]
    if (count >= max) continue
    if (name === undefined) {
      if (count + 1 >= min) options.push([others, moreOthers.between(0, max - count - 1, close)])
      continue
    }
    if (!required.has(name)) options.push([member(index + 1, count)])
    if (!admitsString(keys, name)) continue
    const schemas = valueSchemas(clauses, patterns.filter(({ automaton }) => accepts(automaton, name)), name)
    const after = rule([',', BREAK, member(index + 1, count + 1)], ...mayClose(index + 1, count + 1))
    options.push([JSON.stringify(name), COLON, value(schemas), after])
  }
  return ['{', body]
}

export function arrayItems (clauses: readonly Clause[], { value, attempt }: Translation): Item[] {
  const [min, max] = countBounds(clauses, 'Items')
  refuseKeywords(clauses, 'uniqueItems', setting => setting === false || max <= 1, attempt)
  refuseKeywords(clauses, 'contains', () => false, attempt)
  refuseKeywords(clauses, 'unevaluatedItems', setting => setting === true, attempt)
  const layouts = clauses.map(clause => Array.isArray(clause.items)
    ? { leading: schemasAt(clause, 'items') ?? [], rest: schemaAt(clause, 'additionalItems') }
    : { leading: schemasAt(clause, 'prefixItems') ?? [], rest: schemaAt(clause, 'items') })
  const item = (index: number): Rule => value(layouts.flatMap(({ leading, rest }) => (index < leading.length ? leading.slice(index, index + 1) : rest)))
  const spelledOut = Math.min(max, Math.max(1, ...layouts.map(({ leading }) => leading.length)))
  if (min > max) return [rule()]
  const close = rule([BREAK, ']'])
  let rest = new Repetition(rule([',', BREAK, item(spelledOut)])).between(Math.max(0, min - spelledOut), max - spelledOut, close)
  for (let index = spelledOut - 1; index >= 0; index--) {
    rest = rule([index === 0 ? '' : ',', BREAK, item(index), rest], ...(index >= min ? [[close]] : []))
  }
  return ['[', rest]
}
