import type { TokenizerDefinition } from '../checkpoint/tokenizer-config.ts'

/** Byte-level BPE spells printable bytes as themselves, and the others as the code points from 256 up. */
function byteOfCodePoint (): Uint8Array {
  const all = Array.from({ length: 256 }, (_, byte) => byte)
  const unprintable = all.filter(byte => byte <= 0x20 || (byte >= 0x7f && byte <= 0xa0) || byte === 0xad)
  return Uint8Array.from([...all, ...unprintable])
}

/** Each token's bytes, in one buffer. Rows of the embedding table that no token has are empty. */
export class TokenTable {
  readonly size: number
  readonly #bytes: Buffer
  readonly #starts: Uint32Array
  readonly #silent: ReadonlySet<number>
  readonly #described = new Map<number, { token: string, bytes: Buffer }>()

  /** `silent` tokens add no text to a reply, and nor do control tokens. */
  constructor ({ vocab, addedTokens, vocabulary }: TokenizerDefinition, silent: readonly number[]) {
    const spellings = new Array<string>(vocabulary).fill('')
    for (const spelling in vocab) spellings[vocab[spelling] as number] = spelling
    for (const { id, content } of addedTokens) spellings[id] = Buffer.from(content).toString('latin1')
    this.size = vocabulary
    this.#silent = new Set([...silent, ...addedTokens.filter(token => token.special).map(token => token.id)])
    this.#starts = new Uint32Array(vocabulary + 1)
    spellings.forEach((spelling, id) => { this.#starts[id + 1] = (this.#starts[id] as number) + spelling.length })
    const joined = spellings.join('')
    const byteOf = byteOfCodePoint()
    this.#bytes = Buffer.alloc(joined.length)
    for (let index = 0; index < joined.length; index++) this.#bytes[index] = byteOf[joined.charCodeAt(index)] ?? 0
  }

  /** A view, not a copy. */
  bytesOf (token: number): Buffer {
    return this.#bytes.subarray(this.#starts[token], this.#starts[token + 1])
  }

  /** Kept, since a reply's log-probabilities name the same tokens over and over. */
  describe (token: number): { token: string, bytes: Buffer } {
    let known = this.#described.get(token)
    if (known === undefined) this.#described.set(token, known = { token: this.bytesOf(token).toString(), bytes: this.bytesOf(token) })
    return known
  }

  /** What every token adds to a reply, end to end, and where each starts. */
  allText (): { bytes: Uint8Array, starts: Uint32Array } {
    const bytes = new Uint8Array(this.#bytes.length)
    const starts = new Uint32Array(this.size + 1)
    for (let token = 0, length = 0; token < this.size; starts[++token] = length) {
      if (this.#silent.has(token)) continue
      for (let at = this.#starts[token]!; at < this.#starts[token + 1]!; at++) bytes[length++] = this.#bytes[at]!
    }
    return { bytes, starts }
  }

  /** What the token adds to a reply. */
  textBytesOf (token: number): Buffer {
    return this.#silent.has(token) ? this.#bytes.subarray(0, 0) : this.bytesOf(token)
  }
}
