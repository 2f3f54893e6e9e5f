// Turns a schema's references and combinations into clauses that must all hold, and choices between further schemas.
import { isDeepStrictEqual } from 'node:util'
import { remembered, type Spend } from '../rules.ts'
import type { JsonSchema } from '../types.ts'
import { References } from './references.ts'
import {
  asSchema, type Attempt, type Clause, CLAUSE_KEYWORDS, commonKinds, DERIVED, EXCLUDED_VALUES, KINDS, kindOf, kindsOf, mapAt,
  numbersAt, ONLY_KINDS, requiredBy, type Schema, schemaAt, schemasAt, unenforceable, valuesOf
} from './schema.ts'

/** One of these must hold. */
export type Choice = readonly Schema[]

export interface Conjunction {
  clauses: Clause[]
  choices: Choice[]
}

const NOTHING: Clause = { [ONLY_KINDS]: [] }
const DEPENDENCY_KEYWORDS = ['dependencies', 'dependentRequired', 'dependentSchemas']
const DYNAMIC_KEYWORDS = ['$dynamicRef', '$recursiveRef']
/** A value that breaks the bound has this type, and meets the opposite bound moved by this much. */
const OPPOSITE_BOUNDS: Record<string, [type: string, opposite: string, shift: number]> = {
  minimum: ['number', 'exclusiveMaximum', 0],
  maximum: ['number', 'exclusiveMinimum', 0],
  exclusiveMinimum: ['number', 'maximum', 0],
  exclusiveMaximum: ['number', 'minimum', 0],
  minLength: ['string', 'maxLength', -1],
  maxLength: ['string', 'minLength', 1],
  minItems: ['array', 'maxItems', -1],
  maxItems: ['array', 'minItems', 1]
}
/** How many levels of properties are searched for what tells two schemas apart. */
const DISCRIMINATOR_DEPTH = 3
const STEPS_A_PAIR = 0.1

const withProperty = (name: string, schema: Schema): Clause => ({ [DERIVED]: true, properties: { [name]: schema } })
const constrains = (schema: Clause): boolean =>
  ONLY_KINDS in schema || EXCLUDED_VALUES in schema || CLAUSE_KEYWORDS.some(keyword => keyword in schema)

export class SchemaLogic {
  readonly #references: References
  readonly #attempt: Attempt
  readonly #spend: Spend
  readonly #choices = new Map<JsonSchema, Choice[]>()
  readonly #negations = new Map<JsonSchema, Schema>()

  constructor (root: JsonSchema, attempt: Attempt, spend: Spend) {
    this.#spend = spend
    this.#references = new References(root)
    this.#attempt = attempt
  }

  expand (schemas: readonly Schema[]): Conjunction {
    const members = this.#members(schemas)
    return {
      clauses: members.filter(constrains),
      choices: members.flatMap(member => remembered(this.#choices, member, () => this.#choicesOf(member)))
    }
  }

  /** The schemas, and all that `$ref` and `allOf` bring in, in the order that they were written. */
  #members (schemas: readonly Schema[], found = new Set<Clause>()): Clause[] {
    for (const given of schemas) {
      const schema = given === false ? NOTHING : given
      if (schema === true || found.has(schema)) continue
      for (const keyword of DYNAMIC_KEYWORDS) if (keyword in schema) this.#attempt(() => { throw unenforceable(keyword) })
      if ('$ref' in schema) this.#members([this.#attempt(() => this.#references.follow(schema.$ref)) ?? true], found.add(schema))
      this.#members(schemasAt(schema, 'allOf') ?? [], found.add(schema))
    }
    return [...found]
  }

  #choicesOf (schema: JsonSchema): Choice[] {
    const oneOf = schemasAt(schema, 'oneOf')
    const [then = true] = schemaAt(schema, 'then')
    const [otherwise = true] = schemaAt(schema, 'else')
    return [
      schemasAt(schema, 'anyOf'),
      oneOf && (this.#attempt(() => this.#exclusive(oneOf, schema)) ?? oneOf),
      ...schemaAt(schema, 'not').map(banned => this.#attempt(() => [this.#negation(banned, 'not')])),
      ...schemaAt(schema, 'if').map(condition => this.#attempt(() =>
        [{ allOf: [condition, then] }, { allOf: [this.#negation(condition, 'if'), otherwise] }])),
      ...DEPENDENCY_KEYWORDS.flatMap(keyword => Object.entries(mapAt(schema, keyword)).map(([name, needs]) => [
        withProperty(name, false),
        { required: [name], allOf: [Array.isArray(needs) ? { required: needs } : asSchema(needs, keyword)] }
      ]))
    ].filter(choice => choice !== undefined)
  }

  /** Each branch of a `oneOf`, less what another branch also admits. */
  #exclusive (branches: readonly Schema[], parent: JsonSchema): Choice {
    this.#spend(branches.length ** 2 * STEPS_A_PAIR)
    const clauses = branches.map(branch => this.#members([parent, branch]))
    return branches.map((branch, index) => ({
      allOf: [branch, ...branches.flatMap((other, otherIndex) =>
        otherIndex === index || this.#areDisjoint(clauses[index] ?? [], clauses[otherIndex] ?? [], DISCRIMINATOR_DEPTH)
          ? []
          : [this.#negation(other, 'oneOf')])]
    }))
  }

  /** True only where that is certain. */
  #areDisjoint (left: readonly Clause[], right: readonly Clause[], depth: number): boolean {
    const both = [...left, ...right]
    const kinds = commonKinds(both)
    const [values, ...otherValues] = both.map(valuesOf).filter(list => list !== undefined)
    const isShared = (value: unknown): boolean =>
      kinds.includes(kindOf(value)) && otherValues.every(list => list.some(other => isDeepStrictEqual(value, other)))
    if (kinds.length === 0 || values?.some(isShared) === false) return true
    if (depth === 0 || kinds.some(kind => kind !== 'object')) return false
    return both.flatMap(requiredBy).some(name => {
      const schemasOfName = (clauses: readonly Clause[]): Clause[] => this.#members(clauses.flatMap(clause => {
        const properties = mapAt(clause, 'properties')
        if (Object.hasOwn(properties, name)) return [asSchema(properties[name], 'properties')]
        return 'patternProperties' in clause ? [] : schemaAt(clause, 'additionalProperties')
      }))
      return this.#areDisjoint(schemasOfName(left), schemasOfName(right), depth - 1)
    })
  }

  /** Exactly what the schema does not admit. `keyword` is the caller's reason for needing it. */
  #negation (schema: Schema, keyword: string): Schema {
    if (typeof schema === 'boolean') return !schema
    const known = this.#negations.get(schema)
    if (known !== undefined) return known
    const negation = { anyOf: [] as Schema[] }
    this.#negations.set(schema, negation)
    try {
      negation.anyOf = Object.keys(schema).flatMap(name => this.#waysToBreak(schema, name, keyword))
    } catch (error) {
      this.#negations.clear()
      throw error
    }
    return negation
  }

  #waysToBreak (schema: JsonSchema, name: string, keyword: string): Schema[] {
    const not = (one: Schema): Schema => this.#negation(one, keyword)
    switch (name) {
      case '$ref': return [not(this.#references.follow(schema.$ref))]
      case 'allOf': return (schemasAt(schema, name) ?? []).map(not)
      case 'anyOf': return [{ allOf: schemasAt(schema, name)?.map(not) }]
      case 'not': return schemaAt(schema, name)
      case 'type': return [{ [ONLY_KINDS]: KINDS.filter(kind => !kindsOf(schema).includes(kind)) }]
      case 'required': return requiredBy(schema).map(key => ({ type: 'object', ...withProperty(key, false) }))
      case 'properties':
        return Object.entries(mapAt(schema, name)).map(([key, value]) =>
          ({ type: 'object', required: [key], ...withProperty(key, not(asSchema(value, name))) }))
    }
    const values = name === 'enum' || name === 'const' ? valuesOf(schema) : undefined
    if (values?.every(value => typeof value !== 'object' || value === null) === true) return [{ [EXCLUDED_VALUES]: values }]
    const bound = Object.hasOwn(OPPOSITE_BOUNDS, name) ? OPPOSITE_BOUNDS[name] : undefined
    if (bound !== undefined && typeof schema[name] === 'number') {
      const [type, opposite, shift] = bound
      return numbersAt([schema], name).map(limit => ({ type, [opposite]: limit + shift }))
    }
    const binds = [...CLAUSE_KEYWORDS, ...DEPENDENCY_KEYWORDS, ...DYNAMIC_KEYWORDS, 'oneOf', 'if'].includes(name)
    if (!binds || (name === 'additionalProperties' && schema[name] === true)) return []
    throw unenforceable(keyword, `a schema whose "${name}" must fail`)
  }
}
