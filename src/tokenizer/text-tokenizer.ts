import { Tokenizer } from 'tokenizers'
import { CheckpointError, messageOf } from '../checkpoint/files.ts'
import type { TokenizerDefinition } from '../checkpoint/tokenizer-config.ts'
import type { Account } from '../memory/account.ts'
import { FairSemaphore } from '../memory/fair-semaphore.ts'

const PIECE_CHARACTERS = 2 ** 14
const MAX_PIECE_CHARACTERS = 2 ** 17
/** Text that takes about a millisecond goes past the queue. */
const SHORT_CHARACTERS = 2 ** 11
/** An id in an array that grows. */
const TOKEN_BYTES = 12
// The pre-tokenizer always splits after a letter or digit that a space or such a stop follows.
const PIECE_END = /[\p{L}\p{N}](?=[ \n,.，。])/u

/**
 * Cuts long text where that changes no token, so that the tokenizer's memory (a hundred times its input) stays small.
 * Only a run of `longest` characters without such a place is cut blindly.
 */
export function * pieces (text: string, longest = MAX_PIECE_CHARACTERS): Generator<string> {
  let start = 0
  while (text.length - start > PIECE_CHARACTERS) {
    const from = start + PIECE_CHARACTERS
    const window = text.slice(from, start + longest)
    const match = PIECE_END.exec(window)
    let end = from + (match === null ? window.length : match.index + match[0].length)
    if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end++
    yield text.slice(start, end)
    start = end
  }
  if (start < text.length) yield text.slice(start)
}

export interface AppendOptions {
  /** Reading stops soon after the list is longer than this. */
  limit?: number
  account?: Account
  signal?: AbortSignal
}

/** Turns text into tokens off the event loop. It knows no control tokens, so no text can yield one. */
export class TextTokenizer {
  readonly #tokenizer: Tokenizer
  /** Leaving the control tokens out renumbers the other added tokens. */
  readonly #trueIds = new Map<number, number>()
  /** Long texts take turns, a piece at a time, on one of libuv's threads. */
  readonly #turns = new FairSemaphore(1)

  constructor ({ file, json, addedTokens }: TokenizerDefinition) {
    const typeable = addedTokens.filter(token => !token.special)
    try {
      this.#tokenizer = Tokenizer.fromString(
        JSON.stringify({ ...json, added_tokens: typeable, post_processor: null, truncation: null, padding: null }))
    } catch (error) {
      throw new CheckpointError(`${file} is not a valid tokenizer: ${messageOf(error)}`)
    }
    for (const { id, content } of typeable) this.#trueIds.set(this.#tokenizer.tokenToId(content) ?? id, id)
  }

  /** `text` must be well formed. */
  async append (tokens: number[], text: string, options: AppendOptions = {}): Promise<void> {
    const { limit = Infinity } = options
    for (const piece of pieces(text)) {
      const before = tokens.length
      // A long run is first counted in parts, which changes few tokens, to find out cheaply if it cannot fit.
      const parts = piece.length > 2 * PIECE_CHARACTERS ? [...pieces(piece, PIECE_CHARACTERS)] : [piece]
      for (const part of parts) {
        if (tokens.length > limit + parts.length) return
        await this.#appendPiece(tokens, part, options)
      }
      if (parts.length === 1) continue
      tokens.length = before
      await this.#appendPiece(tokens, piece, options)
    }
  }

  async encode (text: string): Promise<number[]> {
    const tokens: number[] = []
    await this.append(tokens, text)
    return tokens
  }

  async #appendPiece (tokens: number[], piece: string, { account, signal }: AppendOptions): Promise<void> {
    signal?.throwIfAborted()
    const encode = async (): Promise<number[]> => (await this.#tokenizer.encode(piece)).getIds()
    const ids = await (piece.length <= SHORT_CHARACTERS ? encode() : this.#turns.run(1, { owner: account ?? tokens, signal }, encode))
    account?.reserve(ids.length * TOKEN_BYTES)
    for (const id of ids) tokens.push(this.#trueIds.get(id) ?? id)
  }
}
