// Reading a JSON Schema of any draft from 4 to 2020-12.
import { GrammarError, type JsonSchema, Unenforceable } from '../types.ts'

export type Schema = Clause | boolean

/** `number` is the two kinds `integer` and `fraction`. */
export const KINDS = ['null', 'boolean', 'object', 'array', 'string', 'integer', 'fraction'] as const
export type Kind = (typeof KINDS)[number]

/** Keywords that only we write. */
export const ONLY_KINDS = Symbol('kinds')
export const EXCLUDED_VALUES = Symbol('excluded values')
/** Marks a schema whose `properties` are conditions, and not a list of what the object holds. */
export const DERIVED = Symbol('derived')

/** A schema, taken without its references and its combinations of others. */
export type Clause = JsonSchema & { [ONLY_KINDS]?: readonly Kind[], [EXCLUDED_VALUES]?: readonly unknown[], [DERIVED]?: true }

export const KEYWORDS_OF = {
  object: ['properties', 'required', 'additionalProperties', 'patternProperties', 'propertyNames', 'minProperties', 'maxProperties', 'unevaluatedProperties'],
  array: ['items', 'prefixItems', 'additionalItems', 'minItems', 'maxItems', 'uniqueItems', 'contains', 'unevaluatedItems'],
  string: ['pattern', 'format', 'minLength', 'maxLength'],
  number: ['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum', 'multipleOf']
} as const
export const CLAUSE_KEYWORDS: readonly string[] = ['type', 'enum', 'const', ...Object.values(KEYWORDS_OF).flat()]

export const isObject = (value: unknown): value is JsonSchema => typeof value === 'object' && value !== null && !Array.isArray(value)

export function malformed (keyword: string, expected: string): never {
  throw new GrammarError(`is not a valid JSON Schema: "${keyword}" must be ${expected}`)
}

export function unenforceable (keyword: string, why?: string): Unenforceable {
  return new Unenforceable(`uses "${keyword}"${why === undefined ? '' : ` with ${why}`}, which cannot be enforced`)
}

/** Runs what enforces one keyword. Gives undefined where it cannot be enforced and need not be. */
export type Attempt = <T>(enforce: () => T) => T | undefined

export const asSchema = (value: unknown, keyword: string): Schema =>
  typeof value === 'boolean' || isObject(value) ? value : malformed(keyword, 'made of schemas')

export function listAt (clause: JsonSchema, keyword: string): unknown[] | undefined {
  const value = clause[keyword] ?? undefined
  return value === undefined || Array.isArray(value) ? value : malformed(keyword, 'a list')
}

export const schemasAt = (clause: JsonSchema, keyword: string): Schema[] | undefined =>
  listAt(clause, keyword)?.map(value => asSchema(value, keyword))

export const schemaAt = (clause: JsonSchema, keyword: string): Schema[] =>
  clause[keyword] == null ? [] : [asSchema(clause[keyword], keyword)]

export function mapAt (clause: JsonSchema, keyword: string): JsonSchema {
  const value = clause[keyword] ?? {}
  return isObject(value) ? value : malformed(keyword, 'an object')
}

export function numbersAt (clauses: readonly JsonSchema[], keyword: string): number[] {
  return clauses.flatMap(({ [keyword]: value }) =>
    value == null ? [] : typeof value === 'number' ? [value] : malformed(keyword, 'a number'))
}

/** `thing` is `Length`, `Items` or `Properties`. */
export function countBounds (clauses: readonly JsonSchema[], thing: string): [min: number, max: number] {
  return [
    Math.ceil(Math.min(Number.MAX_SAFE_INTEGER, Math.max(0, ...numbersAt(clauses, `min${thing}`)))),
    Math.floor(Math.min(...numbersAt(clauses, `max${thing}`).filter(max => max < 2 ** 31 - 1)))
  ]
}

/** Draft 3 put `required: true` on the property, and that is still often written. It binds nothing in later drafts. */
export const requiredBy = (clause: JsonSchema): string[] =>
  typeof clause.required === 'boolean' ? [] : (listAt(clause, 'required') ?? []).map(String)

/** What `enum` or `const` leaves, if the clause has either. */
export const valuesOf = (clause: JsonSchema): unknown[] | undefined => ('const' in clause ? [clause.const] : listAt(clause, 'enum'))

export function kindOf (value: unknown): Kind {
  if (value === null) return 'null'
  if (typeof value === 'number') return Number.isInteger(value) ? 'integer' : 'fraction'
  return Array.isArray(value) ? 'array' : typeof value as Kind
}

export function kindsOf (clause: Clause): readonly Kind[] {
  if (clause.type == null) return clause[ONLY_KINDS] ?? KINDS
  return [clause.type, ...(clause.nullable === true ? ['null'] : [])].flat().flatMap((type): Kind[] => {
    if (type === 'number') return ['integer', 'fraction']
    return KINDS.includes(type as Kind) ? [type as Kind] : malformed('type', `one of JSON's types, not ${JSON.stringify(type).slice(0, 40)}`)
  })
}

export const commonKinds = (clauses: readonly Clause[]): Kind[] =>
  KINDS.filter(kind => clauses.every(clause => kindsOf(clause).includes(kind)))
