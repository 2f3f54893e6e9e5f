// Translates a JSON Schema into rules. Every text of the rules is valid, though not every valid value has a text.
import { isDeepStrictEqual } from 'node:util'
import { anyOfWords } from '../patterns.ts'
import { type Item, remembered, rule, type Rule, type Spend } from '../rules.ts'
import { type JsonSchema, tooComplex, Unenforceable } from '../types.ts'
import { arrayItems, objectItems, type Translation } from './containers.ts'
import { type Conjunction, SchemaLogic } from './logic.ts'
import { admitsNumber, NumberRules } from './numbers.ts'
import {
  type Attempt, type Clause, commonKinds, EXCLUDED_VALUES, isObject, KEYWORDS_OF, type Kind, kindOf, type Schema, unenforceable, valuesOf
} from './schema.ts'
import { admitsString, narrowed, StringRules, type StringShape } from './strings.ts'

const MAX_STEPS = 20_000

const insist: Attempt = enforce => enforce()
const letGo: Attempt = enforce => {
  try {
    return enforce()
  } catch (error) {
    if (error instanceof Unenforceable) return undefined
    throw error
  }
}

/** A schema that has `properties` and no `type` admits any number too, but that is never what was meant. */
function intendedKinds (clauses: readonly Clause[]): Kind[] {
  const kinds = commonKinds(clauses)
  if (clauses.some(clause => clause.type != null)) return kinds
  const hinted = kinds.filter(kind => {
    const keywords: readonly string[] = kind === 'null' || kind === 'boolean' ? [] : KEYWORDS_OF[kind === 'integer' || kind === 'fraction' ? 'number' : kind]
    return clauses.some(clause => keywords.some(keyword => keyword in clause))
  })
  return hinted.length > 0 ? hinted : kinds
}

/** The schema that only this object or array meets. */
function schemaOfValue (value: object): Clause {
  const constant = (one: unknown): Clause => ({ const: one })
  if (Array.isArray(value)) return { type: 'array', prefixItems: value.map(constant), items: false, minItems: value.length }
  const properties = Object.fromEntries(Object.entries(value).map(([name, one]) => [name, constant(one)]))
  return { type: 'object', properties, required: Object.keys(value), additionalProperties: false }
}

/** What the schemas of one grammar share: their rules for strings and numbers, and the limit on work. */
export class JsonRules {
  #steps = 0

  readonly spend: Spend = (steps = 1) => {
    if ((this.#steps += steps) > MAX_STEPS) throw tooComplex()
  }

  readonly strings = new StringRules(this.spend)
  readonly numbers = new NumberRules(this.spend)

  /** Unless `strict`, a keyword that cannot be enforced is left out. */
  translate (root: JsonSchema, { strict, also = true }: { strict: boolean, also?: Schema }): Rule {
    return new SchemaTranslation(this, root, strict ? insist : letGo).whole([root, also])
  }
}

class SchemaTranslation implements Translation {
  readonly strings: StringRules
  readonly spend: Spend
  readonly attempt: Attempt
  readonly #numbers: NumberRules
  readonly #logic: SchemaLogic
  readonly #ids = new Map<object, number>()
  /** Filled in the order that they are reached, so a schema may refer to itself at any depth. */
  readonly #rules = new Map<string, [Rule, Conjunction]>()

  constructor ({ strings, numbers, spend }: JsonRules, root: JsonSchema, attempt: Attempt) {
    this.strings = strings
    this.spend = spend
    this.attempt = attempt
    this.#numbers = numbers
    this.#logic = new SchemaLogic(root, attempt, spend)
  }

  whole (schemas: readonly Schema[]): Rule {
    const root = this.value(schemas)
    for (const [target, conjunction] of this.#rules.values()) target.options = this.#options(conjunction)
    return root
  }

  readonly value = (schemas: readonly Schema[]): Rule => this.#ruleOf(this.#logic.expand(schemas))

  readonly keyShape = (schemas: readonly Schema[]): StringShape => {
    const { clauses, choices } = this.#logic.expand(schemas)
    if (choices.length > 0) this.attempt(() => { throw unenforceable('propertyNames', 'a choice of schemas') })
    const lists = commonKinds(clauses).includes('string') ? clauses.map(valuesOf).filter(list => list !== undefined) : [[]]
    return lists.reduce(
      (shape: StringShape, list) => narrowed(shape, anyOfWords(list.filter(value => typeof value === 'string'))),
      this.strings.shape(clauses, this.attempt)
    )
  }

  #ruleOf (conjunction: Conjunction): Rule {
    const [clauses, choices] = [[...new Set(conjunction.clauses)], [...new Set(conjunction.choices)]]
    const key = [...clauses, ...choices].map(part => remembered(this.#ids, part, () => this.#ids.size)).join()
    return remembered(this.#rules, key, (): [Rule, Conjunction] => {
      this.spend()
      return [rule(), { clauses, choices }]
    })[0]
  }

  #options ({ clauses, choices: [choice, ...laterChoices] }: Conjunction): Item[][] {
    if (commonKinds(clauses).length === 0) return []
    if (choice !== undefined) {
      return choice.map(branch => {
        const more = this.#logic.expand([branch])
        return [this.#ruleOf({ clauses: [...clauses, ...more.clauses], choices: [...more.choices, ...laterChoices] })]
      })
    }
    const listed = clauses.map(valuesOf).find(values => values !== undefined)
    if (listed !== undefined) return this.#listed(listed, clauses)
    const kinds = intendedKinds(clauses)
    const options = this.#listed([null, true, false].filter(value => kinds.includes(kindOf(value))), clauses)
    if (kinds.includes('object')) options.push(objectItems(clauses, this))
    if (kinds.includes('array')) options.push(arrayItems(clauses, this))
    if (kinds.includes('string')) options.push(this.strings.items(this.strings.shape(clauses, this.attempt)))
    if (kinds.includes('integer')) options.push([this.#numbers.rule(clauses, kinds.includes('fraction'), this.attempt)])
    return options
  }

  /** Those of the values that meet every clause. */
  #listed (values: readonly unknown[], clauses: readonly Clause[]): Item[][] {
    const kinds = commonKinds(clauses)
    const lists = clauses.flatMap(clause => [valuesOf(clause), Array.isArray(clause.enum) ? clause.enum : undefined])
      .filter(list => list !== undefined && list !== values) as unknown[][]
    const excluded = clauses.flatMap(clause => clause[EXCLUDED_VALUES] ?? [])
    let shape: StringShape | undefined
    return values.flatMap((value): Item[][] => {
      if (!kinds.includes(kindOf(value)) || excluded.includes(value)) return []
      if (!lists.every(list => list.some(other => isDeepStrictEqual(value, other)))) return []
      if (isObject(value) || Array.isArray(value)) {
        const unlisted = clauses.map(({ enum: _values, const: _value, ...rest }) => rest)
        return [[this.#ruleOf({ clauses: [schemaOfValue(value), ...unlisted], choices: [] })]]
      }
      if (typeof value === 'string' && !admitsString(shape ??= this.strings.shape(clauses, this.attempt), value)) return []
      return typeof value === 'number' && !admitsNumber(clauses, value) ? [] : [[JSON.stringify(value)]]
    })
  }
}
