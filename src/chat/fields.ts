import { refuse } from '../input-error.ts'
import type { FieldNames } from './types.ts'

type Field = keyof FieldNames

/** The others are their own names in snake case, and are added as they are met. */
const usualNames: FieldNames = {
  minPixels: 'mm_processor_kwargs.min_pixels',
  maxPixels: 'mm_processor_kwargs.max_pixels',
  fps: 'mm_processor_kwargs.fps',
  stopTokens: 'stop_token_ids',
  includeStopString: 'include_stop_str_in_output',
  format: 'response_format',
  thinking: 'enable_thinking',
  thinkingBudget: 'thinking_token_budget',
  templateVariables: 'chat_template_kwargs'
}

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value)

export function checkNumber (param: string, value: number | undefined, min: number, max: number): number | undefined {
  if (value == null) return undefined
  if (typeof value === 'number' && value >= min && value <= max) return value
  refuse(param, `must be a number from ${min} to ${max}, not ${value}`)
}

export function checkInteger (param: string, value: number | undefined, min: number, max: number): number | undefined {
  if (value == null) return undefined
  if (Number.isInteger(value) && value >= min && value <= max) return value
  refuse(param, `must be a whole number from ${min} to ${max}, not ${value}`)
}

/** Refuses a key that would otherwise be ignored, and names the one that was probably meant. */
export function checkKeys (what: string, given: object, known: Record<string, true>): void {
  for (const key in given) {
    if (Object.hasOwn(known, key) || (given as Record<string, unknown>)[key] === undefined) continue
    const meant = Object.keys(known).find(field => new Fields().name(field as Field) === key || field.toLowerCase() === key.toLowerCase())
    refuse(key, `is not a field of ${what}. ${meant === undefined ? `Those are ${Object.keys(known).join(', ')}` : `Write ${meant}`}`)
  }
}

/** Checks values, and names them in errors as their caller does. */
export class Fields {
  readonly #names: FieldNames

  constructor (names: FieldNames = {}) {
    this.#names = names
  }

  name (field: Field): string {
    return this.#names[field] ?? (usualNames[field] ??= field.replace(/[A-Z]/g, letter => `_${letter.toLowerCase()}`))
  }

  refuse (field: Field, problem: string): never {
    refuse(this.name(field), problem)
  }

  number (field: Field, value: number | undefined, min: number, max: number): number | undefined {
    return value == null ? undefined : checkNumber(this.name(field), value, min, max)
  }

  integer (field: Field, value: number | undefined, min: number, max: number): number | undefined {
    return value == null ? undefined : checkInteger(this.name(field), value, min, max)
  }

  flag (field: Field, value: boolean | undefined): boolean | undefined {
    return value == null || typeof value === 'boolean' ? value ?? undefined : this.refuse(field, 'must be true or false')
  }

  list<T> (field: Field, value: readonly T[] | undefined, most: number, of: string): readonly T[] {
    if (value == null) return []
    return Array.isArray(value) && value.length <= most ? value : this.refuse(field, `must be a list of at most ${most} ${of}`)
  }

  token (field: Field, token: number, vocabulary: number): number {
    if (Number.isInteger(token) && token >= 0 && token < vocabulary) return token
    this.refuse(field, `has the token id ${token}, but ids run from 0 to ${vocabulary - 1}`)
  }
}
