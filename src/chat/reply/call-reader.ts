import { randomBytes } from 'node:crypto'
import type { BlockEvent, ToolCall } from '../types.ts'
import { CALL_CLOSE } from './tags.ts'

/** What lies between a call's opening tag and its JSON, and after the JSON. */
export const CALL_FRAME = { before: '\n', after: `\n${CALL_CLOSE}` }
const HEAD = /^\n\{"name": ("(?:[^"\\]|\\.)*"), "arguments": /
const TAIL = `}${CALL_FRAME.after}`

/** Reads one call, from after its opening tag. A grammar holds the text to its form, so nothing is checked here. */
export class CallReader {
  /** Set once its name is known. */
  call: Required<ToolCall> | undefined
  /** The text so far, until then. */
  head = ''
  readonly #index: number
  #depth = 0
  #inString = false
  #isEscaped = false
  /** What has followed the arguments. */
  #tail: string | undefined

  constructor (index: number) {
    this.#index = index
  }

  /** The text after the call, once that is complete. */
  get rest (): string | undefined {
    return this.#tail?.startsWith(TAIL) === true ? this.#tail.slice(TAIL.length) : undefined
  }

  push (text: string): BlockEvent[] {
    if (this.call !== undefined) return this.#pushArguments(this.call, text)
    const [head, name = ''] = HEAD.exec(this.head += text) ?? []
    if (head === undefined) return []
    const call = this.call = { id: `call_${randomBytes(12).toString('hex')}`, name: JSON.parse(name) as string, arguments: '' }
    return [{ type: 'call', index: this.#index, id: call.id, name: call.name }, ...this.#pushArguments(call, this.head.slice(head.length))]
  }

  #pushArguments (call: ToolCall, text: string): BlockEvent[] {
    let length = 0
    while (length < text.length && this.#tail === undefined) this.#follow(text[length++] as string)
    if (this.#tail !== undefined) this.#tail += text.slice(length)
    call.arguments += text.slice(0, length)
    return length === 0 ? [] : [{ type: 'arguments', index: this.#index, text: text.slice(0, length) }]
  }

  #follow (character: string): void {
    if (this.#isEscaped) this.#isEscaped = false
    else if (character === '"') this.#inString = !this.#inString
    else if (this.#inString) this.#isEscaped = character === '\\'
    else if (character === '{') this.#depth++
    else if (character === '}' && --this.#depth === 0) this.#tail = ''
  }
}
