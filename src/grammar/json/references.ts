import { GrammarError, type JsonSchema } from '../types.ts'
import { asSchema, isObject, type Schema, unenforceable } from './schema.ts'

/** Follows `$ref` within one schema. Nothing is ever fetched. */
export class References {
  readonly #root: JsonSchema
  readonly #named = new Map<string, JsonSchema>()

  constructor (root: JsonSchema) {
    this.#root = root
    const values = new Set<unknown>([root])
    for (const value of values) {
      if (typeof value !== 'object' || value === null) continue
      for (const child of Object.values(value)) if (typeof child === 'object') values.add(child)
      if (!isObject(value)) continue
      const name = typeof value.$anchor === 'string' ? `#${value.$anchor}` : value.$id ?? value.id
      if (typeof name === 'string' && !this.#named.has(name)) this.#named.set(name.replace(/#$/, ''), value)
    }
  }

  follow (reference: unknown): Schema {
    const text = String(reference)
    const named = this.#named.get(text)
    if (named !== undefined) return named
    const [document = '', pointer = ''] = text.split('#')
    let target: unknown = document === '' ? this.#root : this.#named.get(document)
    if (target === undefined) throw unenforceable('$ref', 'another document')
    for (const part of pointer.split('/').slice(1)) {
      const key = part.replace(/(%[\da-f]{2})+/gi, bytes => Buffer.from(bytes.replaceAll('%', ''), 'hex').toString())
        .replaceAll('~1', '/').replaceAll('~0', '~')
      target = typeof target === 'object' && target !== null && Object.hasOwn(target, key) ? (target as JsonSchema)[key] : undefined
    }
    if (target === undefined || /^[^/]/.test(pointer)) throw new GrammarError(`has a "$ref" to ${text.slice(0, 200)}, which is not there`)
    return asSchema(target, '$ref')
  }
}
