// XGrammar's notation, kept to the part of it that version 0.1.27 compiles faithfully.
import { remembered } from './rules.ts'

export type ByteRange = readonly [first: number, last: number]

/** XGrammar copies a rule that `isFlat`, with no other rule in it, into the start of any option that begins with it. */
export interface Reference {
  name: string
  isFlat: boolean
}

/** A string stands for itself, and ranges for one byte. */
export type Term = string | Reference | readonly ByteRange[]

const isReference = (term: Term): term is Reference => typeof term === 'object' && 'name' in term
const hex = (value: number, digits: number): string => value.toString(16).padStart(digits, '0')

function written (term: Term): string {
  if (typeof term === 'string') return `"${term.replace(/[^\w ]/gu, one => `\\U${hex(one.codePointAt(0) as number, 8)}`)}"`
  if (isReference(term)) return term.name
  // Twice, because XGrammar takes a class of one member for a character, and encodes it as UTF-8.
  return `[${[...term, ...(term.length === 1 ? term : [])].map(([first, last]) => `\\u${hex(first, 4)}-\\u${hex(last, 4)}`).join('')}]`
}

function commonStart (texts: readonly string[]): string {
  const [first = ''] = texts
  let length = 0
  while (length < first.length && texts.every(text => text[length] === first[length])) length++
  return first.slice(0, first.slice(0, length).isWellFormed() ? length : length - 1)
}

export class Notation {
  readonly #lines: string[] = []
  readonly #helpers = new Map<string, Reference>()

  get text (): string {
    return this.#lines.join('\n')
  }

  define (name: string, options: readonly Term[][]): void {
    this.#lines.push(`${name} ::= ${this.#body(options)}`)
  }

  helper (options: readonly Term[][]): Reference {
    const body = this.#body(options)
    return remembered(this.#helpers, body, () => {
      const name = `h${this.#helpers.size}`
      this.#lines.push(`${name} ::= ${body}`)
      return { name, isFlat: !options.flat().some(isReference) }
    })
  }

  /**
   * XGrammar merges a rule's common starts and common ends at once, which lets "Entirely offline" lend its end to another
   * option that shares one with "Entirely online". So no two options that it is given can start with the same byte.
   */
  #body (given: readonly Term[][]): string {
    const options = this.#factored(given.map(option => option.filter(term => term !== '')))
    const taken: ByteRange[] = []
    return options.map(option => {
      const [first, ...rest] = option
      if (first === undefined || options.length === 1) return option
      if (isReference(first)) return first.isFlat ? [this.helper([[first]]), ...rest] : option
      const starts = typeof first === 'string' ? [Buffer.from(first).subarray(0, 1)].map(([byte = 0]) => [byte, byte] as const) : first
      if (starts.some(([low, high]) => taken.some(([from, to]) => low <= to && from <= high))) return [this.helper([[this.helper([option])]])]
      taken.push(...starts)
      return option
    }).map(option => option.map(written).join(' ') || '""').join(' | ')
  }

  /** Options that start alike become one. */
  #factored (options: readonly Term[][]): Term[][] {
    const groups = new Map<number | string | undefined, Term[][]>()
    for (const option of options) {
      const [first] = option
      remembered(groups, typeof first === 'string' ? first.codePointAt(0) : first && written(first), () => []).push(option)
    }
    return Array.from(groups.values(), ([option = [], ...others]) => {
      const [first] = option
      if (first === undefined || others.length === 0) return option
      const all = [option, ...others]
      if (typeof first !== 'string') return [first, this.helper(all.map(one => one.slice(1)))]
      const start = commonStart(all.map(([text]) => text as string))
      return [start, this.helper(all.map(([text, ...rest]) => [(text as string).slice(start.length), ...rest]))]
    })
  }
}
