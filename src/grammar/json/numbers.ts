import { END, type Item, oneOf, remembered, Repetition, rule, type Rule, type Spend } from '../rules.ts'
import { type Attempt, type Clause, EXCLUDED_VALUES, numbersAt, unenforceable } from './schema.ts'

const WHOLE_DIGITS = 20
const FRACTION_DIGITS = 17
/** A whole number of this many digits is exact as a double, as testing a remainder needs. */
const EXACT_DIGITS = 15
const MAX_DIVISOR = 1000

const digits = new Repetition(rule([oneOf('0123456789')]))
const WHOLE = rule(['0'], [oneOf('123456789'), digits.between(0, WHOLE_DIGITS - 1)])
const EXPONENT = rule([], [oneOf('eE'), rule([], [oneOf('+-')]), digits.between(1, 2)])
const FRACTION = rule([EXPONENT], ['.', digits.between(1, WHOLE_DIGITS, EXPONENT)])
const ANY_INTEGER = rule([WHOLE], ['-', WHOLE])
const ANY_NUMBER = rule([WHOLE, FRACTION], ['-', WHOLE, FRACTION])

/** The next double up or down. A reader rounds to doubles, so a decimal just past a bound could equal it. */
function neighbour (value: number, direction: 1 | -1): number {
  if (value === 0) return direction * Number.MIN_VALUE
  const double = Float64Array.of(value)
  const bits = new BigInt64Array(double.buffer)
  bits[0] = (bits[0] as bigint) + BigInt(value > 0 ? direction : -direction)
  return double[0] as number
}

/** Inclusive. Draft 4's `exclusiveMinimum` is a flag on `minimum`. */
function boundsOf (clauses: readonly Clause[]): [min: number, max: number] {
  const side = (name: string, exclusive: string, inward: 1 | -1): number[] => clauses.flatMap(clause => {
    const isFlag = typeof clause[exclusive] === 'boolean'
    return [
      ...numbersAt([clause], name).map(bound => (clause[exclusive] === true ? neighbour(bound, inward) : bound)),
      ...(isFlag ? [] : numbersAt([clause], exclusive).map(bound => neighbour(bound, inward))),
      ...(clause.format === 'int32' ? [inward === 1 ? -(2 ** 31) : 2 ** 31 - 1] : [])
    ]
  })
  return [Math.max(...side('minimum', 'exclusiveMinimum', 1)), Math.min(...side('maximum', 'exclusiveMaximum', -1))]
}

export function admitsNumber (clauses: readonly Clause[], value: number): boolean {
  const [min, max] = boundsOf(clauses)
  return value >= min && value <= max && numbersAt(clauses, 'multipleOf').every(step => Number.isInteger(value / step))
}

/** The value's shortest decimal form, in units of 10^-places, rounded down. */
function floorInUnits (value: number, places: number): bigint {
  const [mantissa = '', exponent] = Math.max(-1e21, Math.min(1e21, value)).toExponential().split('e')
  const significand = BigInt(mantissa.replace('.', ''))
  const shift = Number(exponent) + places - (mantissa.split('.')[1]?.length ?? 0)
  if (shift >= 0) return significand * 10n ** BigInt(shift)
  const unit = 10n ** BigInt(-shift)
  return significand / unit - (significand % unit < 0n ? 1n : 0n)
}

/** Numbers without a sign or an exponent, in units of 10^-places. */
class Magnitudes {
  readonly #places: number
  readonly #divisor: bigint
  readonly #spend: Spend
  readonly #known = new Map<string, Rule>()

  constructor (places: number, divisor: number, spend: Spend) {
    this.#spend = spend
    this.#places = places
    this.#divisor = BigInt(divisor)
  }

  between (low: bigint, high: bigint): Item[][] {
    const mostDigits = this.#divisor > 1n ? EXACT_DIGITS : WHOLE_DIGITS
    return Array.from({ length: mostDigits }, (_, more) => this.#digit(this.#places + more, low, high, 0n, more > 0 ? 1 : 0)).flat()
  }

  /** The next digit and the `after` places behind it must come to between `low` and `high`. */
  #digit (after: number, low: bigint, high: bigint, remainder: bigint, least = 0): Item[][] {
    const weight = 10n ** BigInt(after)
    const digitsByRest = new Map<Rule, string>()
    for (let digit = BigInt(least); digit <= 9n; digit++) {
      const [from, to] = [low - digit * weight, high - digit * weight]
      if (to < 0n || from >= weight) continue
      const rest = this.#rest(after, from > 0n ? from : 0n, to < weight ? to : weight - 1n, (remainder * 10n + digit) % this.#divisor)
      digitsByRest.set(rest, (digitsByRest.get(rest) ?? '') + digit)
    }
    return [...digitsByRest].map(([rest, allowed]) => [oneOf(allowed), rest])
  }

  #rest (places: number, low: bigint, high: bigint, remainder: bigint): Rule {
    if (places === 0) return remainder === 0n ? END : rule()
    return remembered(this.#known, `${places} ${low} ${high} ${remainder}`, () => {
      this.#spend()
      const more = rule(...this.#digit(places - 1, low, high, remainder))
      if (places > this.#places) return more
      return rule(...(low === 0n ? [[]] : []), places === this.#places ? ['.', more] : [more])
    })
  }
}

const greatestCommonDivisor = (a: number, b: number): number => (b === 0 ? a : greatestCommonDivisor(b, a % b))

export class NumberRules {
  readonly #known = new Map<string, Rule>()
  readonly #magnitudes = new Map<string, Magnitudes>()
  readonly #spend: Spend

  constructor (spend: Spend) {
    this.#spend = spend
  }

  rule (clauses: readonly Clause[], takesFractions: boolean, attempt: Attempt): Rule {
    const [min, max] = boundsOf(clauses)
    const divisor = attempt(() => numbersAt(clauses, 'multipleOf').reduce<number | undefined>((multiple = 1, step) => {
      const common = Number.isInteger(step) && step > 0 ? multiple * step / greatestCommonDivisor(multiple, step) : Infinity
      if (common > MAX_DIVISOR) throw unenforceable('multipleOf', `anything but a whole number up to ${MAX_DIVISOR}`)
      return common
    }, undefined))
    const places = takesFractions && divisor === undefined ? FRACTION_DIGITS : 0
    const holes = clauses.flatMap(clause => clause[EXCLUDED_VALUES] ?? []).filter(value => typeof value === 'number').sort((a, b) => a - b)
    const starts = [min, ...holes.map(hole => Math.max(min, neighbour(hole, 1)))]
    const ends = [...holes.map(hole => Math.min(max, neighbour(hole, -1))), max]
    return remembered(this.#known, `${places} ${divisor} ${starts} ${ends}`, () =>
      rule(...starts.flatMap((start, index) => this.#between(start, ends[index] as number, places, divisor ?? 1))))
  }

  #between (min: number, max: number, places: number, divisor: number): Item[][] {
    if (min === -Infinity && max === Infinity && divisor === 1) return [[places > 0 ? ANY_NUMBER : ANY_INTEGER]]
    const magnitudes = remembered(this.#magnitudes, `${places} ${divisor}`, () => new Magnitudes(places, divisor, this.#spend))
    const [low, high] = [-floorInUnits(-min, places), floorInUnits(max, places)]
    if (low > high) return []
    return [...magnitudes.between(low, high), ['-', rule(...magnitudes.between(-high > 1n ? -high : 1n, -low))]]
  }
}
