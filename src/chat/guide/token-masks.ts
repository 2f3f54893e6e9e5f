// The masks that hold a reply to its tags. They depend on the tokenizer alone, so all requests share them.
import { remembered } from '../../grammar/rules.ts'
import type { TextTokenizer } from '../../tokenizer/text-tokenizer.ts'
import type { TokenTable } from '../../tokenizer/token-table.ts'
import { ANSWER_CLOSE, ANSWER_OPEN, CALL_OPEN, REASON_CLOSE, REASON_OPEN, THINK_CLOSE } from '../reply/tags.ts'

const SPELLED = [REASON_OPEN, REASON_CLOSE, ANSWER_OPEN, ANSWER_CLOSE, THINK_CLOSE, CALL_OPEN, '\n', '\n\n']
const TAG_END = '>'.charCodeAt(0)

export const allows = (mask: Uint32Array, token: number): boolean => (mask[token >> 5]! >>> token & 1) === 1

export function withTokens (mask: Uint32Array, tokens: Iterable<number>, allowed: boolean): Uint32Array {
  for (const token of tokens) mask[token >> 5] = allowed ? mask[token >> 5]! | 1 << token : mask[token >> 5]! & ~(1 << token)
  return mask
}

export class TokenMasks {
  readonly #tokens: TokenTable
  /** For each fixed text: from what has been written of it to the token that comes next. */
  readonly #spellings = new Map<string, Map<string, number>>()
  /** Every token that could end a tag, with its text. */
  readonly #enders: Array<[token: number, text: string]> = []
  /** Few: their keys hold only our own tags and tokens. */
  readonly #known = new Map<string, Uint32Array>()

  private constructor (tokens: TokenTable) {
    this.#tokens = tokens
    const { bytes, starts } = tokens.allText()
    for (let token = 0, at = bytes.indexOf(TAG_END); at !== -1; at = bytes.indexOf(TAG_END, starts[token + 1])) {
      while (starts[token + 1]! <= at) token++
      this.#enders.push([token, tokens.bytesOf(token).toString()])
    }
  }

  static async create (tokens: TokenTable, tokenizer: TextTokenizer): Promise<TokenMasks> {
    const masks = new TokenMasks(tokens)
    for (const text of SPELLED) {
      const whole = await tokenizer.encode(text)
      // The tokenizer joins a tag's ">" to what follows, so that token is the model's to choose.
      const fixed = whole.length > 1 && text.endsWith('>') ? await tokenizer.encode(text.slice(0, -1)) : whole
      const spelling = new Map<string, number>()
      fixed.reduce((written, token) => {
        spelling.set(written, token)
        return written + tokens.bytesOf(token).toString()
      }, '')
      masks.#spellings.set(text, spelling)
    }
    return masks
  }

  /** The token that goes on with a fixed text as the tokenizer spells it, if `written` is the start of that spelling. */
  nextOf (text: string, written: string): number | undefined {
    return this.#spellings.get(text)?.get(written)
  }

  only (tokens: readonly number[]): Uint32Array {
    return remembered(this.#known, `only ${tokens}`, () => withTokens(this.#filled(0), tokens, true))
  }

  /** All tokens but these, and but those that would make `written` match the pattern by ending a tag. */
  allBut (tokens: readonly number[], written = '', pattern?: string): Uint32Array {
    return remembered(this.#known, `${tokens} ${written} ${pattern}`, () => {
      const banned = pattern === undefined ? [] : this.#endersWhere(written, new RegExp(pattern))
      return withTokens(this.#filled(0xffffffff), [...tokens, ...banned], false)
    })
  }

  /** The tokens that end the tag of which all else is written, and go on as the pattern allows. */
  ending (written: string, pattern: string): Uint32Array {
    return remembered(this.#known, `end ${written} ${pattern}`, () =>
      withTokens(this.#filled(0), this.#endersWhere(written, new RegExp(`^(?![^]*(${pattern}))${written}>`)), true))
  }

  #endersWhere (written: string, pattern: RegExp): number[] {
    return this.#enders.filter(([, text]) => pattern.test(written + text)).map(([token]) => token)
  }

  #filled (word: number): Uint32Array {
    return new Uint32Array(Math.ceil(this.#tokens.size / 32)).fill(word)
  }
}
