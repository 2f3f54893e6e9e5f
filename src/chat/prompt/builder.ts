import { LRUCache } from 'lru-cache'
import type { ModelSettings } from '../../checkpoint/checkpoint.ts'
import { refuse } from '../../input-error.ts'
import type { MediaReader } from '../../media/reader.ts'
import type { Media, Picture } from '../../media/types.ts'
import type { TextTokenizer } from '../../tokenizer/text-tokenizer.ts'
import type { PromptOptions } from '../options.ts'
import type { Conversation, Message, Prompt } from '../types.ts'
import type { CheckedInput } from './input.ts'
import type { Renderer } from './renderer.ts'
import type { PromptPiece } from './template.ts'
import { textOf, turnsOf, withPads } from './turns.ts'

const RECENT_TEXT_BYTES = 2 ** 23
const LONGEST_KEPT_TEXT = 2 ** 14

export interface PromptContext {
  settings: ModelSettings
  tokenizer: TextTokenizer
  renderer: Renderer
  reader: MediaReader
  hasLatentTokens: boolean
  /** Empty for none. */
  systemPrompt: string
}

/** A prompt that has been measured, with no pixel decoded and each picture still one pad. */
export interface Outline {
  tokens: readonly number[]
  media: Media[]
  pictures: Array<Picture & { source: string }>
  imageTokens: number
  /** With the pads expanded. If it is past the limit that was asked for, the true length may be greater. */
  length: number
  /** What the prompt has of the reply. */
  begun: string
}

export class PromptBuilder {
  readonly #context: PromptContext
  /** The template's own text and the default system prompt. */
  readonly #fixedText = new Map<string, number[]>()
  /** Each turn of a conversation sends the earlier ones again. Kept by scope, or timing would tell what others wrote. */
  readonly #recentText = new LRUCache<string, number[]>({ maxSize: RECENT_TEXT_BYTES, sizeCalculation: (ids, key) => 200 + 2 * key.length + 8 * ids.length })

  private constructor (context: PromptContext) {
    this.#context = context
  }

  static async create (context: PromptContext): Promise<PromptBuilder> {
    const { renderer: { template }, tokenizer, systemPrompt } = context
    const builder = new PromptBuilder(context)
    for (const piece of template.render(turnsOf([{ role: 'user', content: '' }], systemPrompt, template.abilities))) {
      if (typeof piece === 'string') builder.#fixedText.set(piece, await tokenizer.encode(piece))
    }
    return builder
  }

  /** Text past `tokenLimit` is not tokenised. */
  async outline (input: CheckedInput, options: PromptOptions, tokenLimit: number): Promise<Outline> {
    const { reader, hasLatentTokens } = this.#context
    if (input.conversation === undefined) {
      const tokens = typeof input.raw === 'string' ? await this.#tokenize([input.raw], options, tokenLimit) : input.raw
      if (tokens.length === 0) options.fields.refuse('prompt', 'is empty')
      return { tokens, media: [], pictures: [], imageTokens: 0, length: tokens.length, begun: '' }
    }
    const { conversation } = input
    const media = input.media.length === 0 ? [] : await reader.inspect(input.media, options)
    const pieces = await this.#render(conversation, media, options)
    const tokens = await this.#tokenize(media.some(one => one.isVideo) ? this.#withVideos(pieces, media) : pieces, options, tokenLimit)
    const pictures = media.flatMap(({ source, pictures }) => pictures.map(picture => ({ source, ...picture })))
    const imageTokens = pictures.reduce((sum, picture) => sum + picture.tokens, 0)
    const continued = conversation.continueFinalMessage === true ? textOf(conversation.messages.at(-1) as Message) : ''
    const begun = hasLatentTokens ? continued : String(pieces.at(-1))
    return { tokens, media, pictures, imageTokens, length: tokens.length - pictures.length + imageTokens, begun }
  }

  /** Expands the pads. `offsets` has the place of each picture's first. */
  expand ({ tokens, pictures, imageTokens, length }: Outline): { prompt: Prompt, offsets: number[] } {
    const tokenIds = new Int32Array(length)
    const offsets: number[] = []
    let position = 0
    for (const token of tokens) {
      const picture = this.#isPad(token) ? pictures[offsets.length] : undefined
      if (picture === undefined) {
        tokenIds[position++] = token
      } else {
        offsets.push(position)
        tokenIds.fill(token, position, (position += picture.tokens))
      }
    }
    const missing = pictures[offsets.length]
    if (missing !== undefined) refuse(missing.source, "is left out by the model's chat template")
    return { prompt: { tokenIds, imageTokens }, offsets }
  }

  #isPad (piece: PromptPiece): boolean {
    const { imageToken, videoTokens } = this.#context.settings
    return piece === imageToken || piece === videoTokens?.pad
  }

  async #render (conversation: Conversation, media: readonly Media[], { fields, thinking, signal }: PromptOptions): Promise<PromptPiece[]> {
    const { renderer, systemPrompt } = this.#context
    const { messages, tools, templateVariables, defaultSystemPrompt, continueFinalMessage, addGenerationPrompt } = conversation
    const rendered = await renderer.render({
      messages: withPads(messages, media),
      systemPrompt: defaultSystemPrompt === false ? '' : systemPrompt,
      tools: tools ?? [],
      variables: thinking === undefined ? templateVariables ?? undefined : { enable_thinking: thinking, ...templateVariables },
      ending: continueFinalMessage === true ? 'open' : addGenerationPrompt === false ? 'closed' : 'new turn'
    }, { signal })
    return Array.isArray(rendered) ? rendered : fields.refuse('messages', `cannot be written by the model's chat template: ${rendered.refusal}`)
  }

  /** A video's one pad and its markers become a time and a pad for each pair of frames. */
  #withVideos (pieces: readonly PromptPiece[], media: readonly Media[]): PromptPiece[] {
    const { videoTokens } = this.#context.settings
    const owners = media.flatMap(one => (one.isVideo ? [one] : one.pictures.map(() => one))).values()
    const expanded: PromptPiece[] = []
    for (let index = 0; index < pieces.length; index++) {
      const piece = pieces[index] as PromptPiece
      const owner = this.#isPad(piece) ? owners.next().value : undefined
      if (owner?.isVideo !== true) {
        expanded.push(piece)
        continue
      }
      if (videoTokens === undefined) refuse(owner.source, 'is a video, which this checkpoint has no tokens for')
      const { start, pad, end } = videoTokens
      if (expanded.at(-1) === start && pieces[index + 1] === end) {
        expanded.pop()
        index++
      }
      for (const { time } of owner.pictures) {
        const before = typeof expanded.at(-1) === 'string' ? expanded.pop() : ''
        expanded.push(`${before}${time?.text}`, start, pad, end)
      }
    }
    return expanded
  }

  async #tokenize (pieces: readonly PromptPiece[], { account, signal, cacheScope }: PromptOptions, limit: number): Promise<number[]> {
    const tokens: number[] = []
    for (const piece of pieces) {
      if (tokens.length > limit) break
      if (typeof piece === 'number') {
        tokens.push(piece)
        continue
      }
      const key = piece.length > LONGEST_KEPT_TEXT ? undefined : `${cacheScope.length} ${cacheScope}${piece}`
      const known = this.#fixedText.get(piece) ?? (key === undefined ? undefined : this.#recentText.get(key))
      const start = tokens.length
      if (known === undefined) await this.#context.tokenizer.append(tokens, piece, { limit, account, signal })
      else for (const token of known) tokens.push(token)
      if (known === undefined && key !== undefined) this.#recentText.set(key, tokens.slice(start))
    }
    return tokens
  }
}
