// Compiling a grammar tries every token in every state. But most tokens differ in no way that a grammar can see: inside a
// JSON string, " cat" and "Bird" are each just four characters. So the engine is given a few thousand shapes in place of
// the vocabulary. A shape has a stand-in byte for each character of a class, and stands for every token that it fits.
import { LRUCache } from 'lru-cache'
import { CharBase, type CharSet } from 'refa'
import { MAX_CHARACTER, PLAIN, range, remembered, UNICODE } from './rules.ts'
import type { Vocabulary } from './types.ts'

/** The bytes that UTF-8 never has. */
export const STAND_INS = [0xff, 0xfe, 0xfd, 0xfc, 0xfb, 0xfa, 0xf9, 0xf8, 0xf7, 0xf6, 0xf5, 0xc1, 0xc0]
export const HAS_STAND_IN = /[\xc0\xc1\xf5-\xff]/
/** In a table of characters: one that no class has, and one that is its own shape. */
const [UNUSED, ITSELF] = [0, 1]
/** In the table of bytes: one that is always kept as it is, a later byte of a character, and the first of an unfinished one. */
const [KEPT, CONTINUATION, UNFINISHED] = [-1, -2, MAX_CHARACTER + 1]
const BEYOND_ASCII = UNICODE.without(range(0, 0x7f))
const [QUOTE, BACKSLASH] = [0x22, 0x5c]
const BETWEEN_STRINGS = Buffer.from('" \n\t{}[],:</')
/** Text outside JSON's strings, or next to a reply's tags. Tokens that hold only such text are their own shapes. */
const STRUCTURAL = /^(?:[^]|(?:[ \t\n"{}[\],:.+\d-]|true|false|null)+|>[^]*|[^]*<\/?)$/
/** A shape with more tokens than this keeps them as a mask. */
const MOST_LISTED_TOKENS = 1024
const CACHED_PARTITIONS = 24

export interface Shape {
  /** Its bytes, as Latin-1. */
  spelling: string
  tokens: readonly number[] | Uint32Array
}

export interface Partition {
  /** In the order of STAND_INS. Any other character is its own shape. */
  classes: CharSet[]
  shapes: Shape[]
}

export function addTokens (mask: Uint32Array, tokens: Shape['tokens']): void {
  if (tokens instanceof Uint32Array) for (let word = 0; word < mask.length; word++) mask[word]! |= tokens[word]!
  else for (const token of tokens) mask[token >> 5]! |= 1 << token
}

export class TokenClasses {
  readonly maskWords: number
  readonly #bytes: Buffer
  readonly #starts: Uint32Array
  /** For each byte of each token: the character that starts there, KEPT, CONTINUATION or UNFINISHED. */
  readonly #characters: Int32Array
  readonly #tokensBySpelling = new Map<string, number>()
  readonly #structural: string[] = []
  readonly #partitions = new LRUCache<string, Partition>({ max: CACHED_PARTITIONS })
  #longest = 0

  constructor ({ bytes, starts }: Vocabulary) {
    this.#bytes = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)
    this.#starts = starts
    this.maskWords = Math.ceil((starts.length - 1) / 32)
    this.#characters = new Int32Array(bytes.length).fill(KEPT)
    const all = this.#bytes.toString('latin1')
    for (let token = 0; token < starts.length - 1; token++) {
      const spelling = all.slice(starts[token], starts[token + 1])
      if (spelling === '' || HAS_STAND_IN.test(spelling)) continue
      this.#tokensBySpelling.set(spelling, token)
      this.#longest = Math.max(this.#longest, spelling.length)
      if (STRUCTURAL.test(spelling)) this.#structural.push(spelling)
      this.#findCharacters(starts[token]!, starts[token + 1]!)
    }
  }

  /** The classes of characters that these sets do not tell apart, and the shapes of the tokens that they can spell. */
  partition (sets: Iterable<CharSet>): Partition {
    const parts = [...new CharBase(sets).sets].flatMap(set => [set.intersect(PLAIN), set.without(PLAIN)])
      .filter(set => !set.isEmpty).sort((a, b) => b.size - a.size || a.compare(b))
    const key = parts.map(set => set.toRangesString()).join('|')
    const partition = this.#partitions.get(key) ?? this.#shapesFor(parts)
    this.#partitions.set(key, partition)
    return partition
  }

  /** The tokens that can spell fixed texts, each as its own shape. */
  exactShapes (texts: Iterable<string>): Shape[] {
    const spellings = new Set(this.#structural)
    for (const text of texts) {
      // A token may bring the space, bracket or quote before a text along with it.
      const bytes = Buffer.from(text).toString('latin1')
      for (let start = 0; start < bytes.length; start++) {
        for (let end = start + 1; end <= Math.min(bytes.length, start + this.#longest); end++) {
          for (const lead of start === 0 ? ['', ' ', '{', '[', ',', ':'] : ['']) {
            const spelling = lead + bytes.slice(start, end)
            if (this.#tokensBySpelling.has(spelling)) spellings.add(spelling)
          }
        }
      }
    }
    return Array.from(spellings, spelling => ({ spelling, tokens: [this.#tokensBySpelling.get(spelling) as number] }))
  }

  /** A guess at how a model would write the start of this text: the longest token, again and again. */
  likelyTokens (text: Buffer, most: number): number[] {
    const tokens: number[] = []
    for (let start = 0, end = this.#longest; start < Math.min(end, text.length) && tokens.length < most;) {
      end = Math.min(end, text.length)
      const token = this.#tokensBySpelling.get(text.toString('latin1', start, end))
      if (token === undefined) {
        end--
      } else {
        tokens.push(token);
        [start, end] = [end, end + this.#longest]
      }
    }
    return tokens
  }

  /** The end of an earlier token's character stays KEPT, and so does the rest of an escape. */
  #findCharacters (start: number, end: number): void {
    for (let at = start; at < end; at++) {
      const lead = this.#bytes[at]!
      if (lead === BACKSLASH) at += this.#bytes[at + 1] === 0x75 ? 5 : 1
      else if (lead < 0x80) this.#characters[at] = lead
      else if (lead >= 0xc2) {
        const length = Math.clz32(~lead << 24)
        const stop = Math.min(end, at + length)
        const text = this.#bytes.toString('utf8', at, stop)
        // A decoder gives one U+FFFD for a character that is sound as far as it goes.
        if (stop < at + length ? text !== '\ufffd' : text.includes('\ufffd')) continue
        this.#characters.fill(CONTINUATION, at, stop)[at] = stop < at + length ? UNFINISHED : text.codePointAt(0) as number
        at += length - 1
      }
    }
  }

  #shapesFor (parts: readonly CharSet[]): Partition {
    const classes = parts.filter(set => set.size > 1 && set.isSubsetOf(PLAIN)).slice(0, STAND_INS.length)
    const symbols = new Uint8Array(UNFINISHED + 1)
    symbols[UNFINISHED] = STAND_INS[classes.findIndex(set => set.isSupersetOf(BEYOND_ASCII))] ?? (parts.some(set => !set.isDisjointWith(BEYOND_ASCII)) ? ITSELF : UNUSED)
    for (const set of parts) {
      const symbol = STAND_INS[classes.indexOf(set)] ?? ITSELF
      for (const { min, max } of set.ranges) symbols.fill(symbol, min, max + 1)
    }
    const tokensOfShape = new Map<string, number[]>()
    const scratch = Buffer.alloc(this.#longest)
    for (const [spelling, token] of this.#tokensBySpelling) {
      // In JSON, quotes part a token into text inside and outside a string, and it may start in either.
      const shapes = symbols[QUOTE] === UNUSED && spelling.includes('"')
        ? new Set([0, 1].map(outside => this.#shapeOf(token, symbols, scratch, outside)))
        : [this.#shapeOf(token, symbols, scratch)]
      for (const shape of shapes) if (shape !== undefined) remembered(tokensOfShape, shape, () => []).push(token)
    }
    return {
      classes,
      shapes: Array.from(tokensOfShape, ([spelling, tokens]) => {
        if (tokens.length <= MOST_LISTED_TOKENS) return { spelling, tokens }
        const mask = new Uint32Array(this.maskWords)
        addTokens(mask, tokens)
        return { spelling, tokens: mask }
      })
    }
  }

  /** Text after an even (0) or odd (1) number of quotes is `outside`, and kept. Undefined if no word can hold the token. */
  #shapeOf (token: number, symbols: Uint8Array, scratch: Buffer, outside?: number): string | undefined {
    let length = 0
    let quotes = 0
    let symbol = ITSELF
    for (let at = this.#starts[token]!; at < this.#starts[token + 1]!; at++) {
      const character = this.#characters[at]!
      if (character === QUOTE) quotes++
      if (outside !== undefined && (character === QUOTE || quotes % 2 === outside)) {
        if (!BETWEEN_STRINGS.includes(this.#bytes[at]!)) return undefined
        symbol = ITSELF
      } else if (character !== CONTINUATION) {
        symbol = character === KEPT ? ITSELF : symbols[character]!
        if (symbol === UNUSED) return undefined
        if (symbol !== ITSELF) scratch[length++] = symbol
      }
      if (symbol === ITSELF) scratch[length++] = this.#bytes[at]!
    }
    return scratch.toString('latin1', 0, length)
  }
}
