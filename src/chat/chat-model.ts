import type { ModelSettings } from '../checkpoint/checkpoint.ts'
import type { Engine, EngineInfo, ModelSpec, PromptImage } from '../engine/types.ts'
import type { GrammarPool } from '../grammar/pool.ts'
import { InputError } from '../input-error.ts'
import { loadPixels, loadPreviews, type MediaReader } from '../media/reader.ts'
import type { TokenTable } from '../tokenizer/token-table.ts'
import { type GenerationPlan, RunningGeneration } from './generation.ts'
import { acquireGrammars, type Grammars, releaseGrammars } from './guide/grammars.ts'
import type { Constraints } from './guide/guide.ts'
import type { TokenMasks } from './guide/token-masks.ts'
import { type CheckedOptions, checkOptions, checkPromptOptions, type ModelLimits } from './options.ts'
import type { Outline, PromptBuilder } from './prompt/builder.ts'
import { type CheckedInput, checkInput } from './prompt/input.ts'
import type { Renderer } from './prompt/renderer.ts'
import { type Dialect, dialectOf, PLAIN_TEXT } from './reply/tags.ts'
import type { GenerateOptions, Generation, Input, Model, Prompt, TokenizeOptions } from './types.ts'

/** A prompt is counted exactly up to this many contexts. Longer ones are refused without reading on. */
const CONTEXTS_COUNTED = 2
/** The most that tokenize() spells out: four times the longest context of any Qwen3-VL. */
const MAX_LISTED_TOKENS = 2 ** 20
/** What a request holds before its first step, here and in the engine. */
const BYTES = { sample: 4096, stopString: 200, biasedToken: 100, promptToken: 8, embedding: 2 }

export interface ModelParts extends Pick<Model, 'id' | 'root' | 'systemPromptSource' | 'fingerprint' | 'engine'> {
  spec: Pick<ModelSpec, 'decoder' | 'latentTokens' | 'eosTokens'>
  settings: ModelSettings
  tokens: TokenTable
  renderer: Renderer
  prompts: PromptBuilder
  reader: MediaReader
  masks: TokenMasks
  grammars: GrammarPool
}

const fieldOf = ({ conversation }: CheckedInput): 'messages' | 'prompt' => (conversation === undefined ? 'prompt' : 'messages')

function checkFits (input: CheckedInput, outline: Outline, { minTokens, fields }: CheckedOptions, { maxModelLen, maxImageTokens }: EngineInfo): void {
  const { length, imageTokens, pictures, tokens } = outline
  const replyTokens = Math.max(1, minTokens)
  if (length + replyTokens > maxModelLen) {
    const atLeast = tokens.length > CONTEXTS_COUNTED * maxModelLen ? 'at least ' : ''
    const images = imageTokens > 0 ? `, ${imageTokens} of them for images,` : ''
    throw new InputError(
      `This model's maximum context length is ${maxModelLen} tokens. However, you requested ${atLeast}${length + replyTokens} tokens ` +
        `(${length} in the prompt${images} and ${replyTokens} for the reply). Shorten the prompt` +
        `${images === '' ? '' : `, or lower ${fields.name('maxPixels')}`}.`,
      { param: fields.name(fieldOf(input)), code: 'context_length_exceeded' }
    )
  }
  const large = pictures.find(picture => picture.tokens > maxImageTokens)
  if (large !== undefined) {
    throw new InputError(
      `The image at ${large.source} takes ${large.tokens} tokens, and the limit for one image is ${maxImageTokens}. ` +
        `Lower ${fields.name('maxPixels')}.`,
      { param: large.source, code: 'image_too_large' }
    )
  }
}

export class ChatModel implements Model {
  readonly id: string
  readonly root: string
  readonly systemPromptSource: string
  readonly fingerprint: string
  readonly engine: Engine
  readonly #parts: ModelParts
  readonly #limits: ModelLimits

  constructor (parts: ModelParts) {
    const { spec, settings, renderer: { template } } = (this.#parts = parts)
    this.id = parts.id
    this.root = parts.root
    this.systemPromptSource = parts.systemPromptSource
    this.fingerprint = parts.fingerprint
    this.engine = parts.engine
    this.#limits = {
      settings, vocabulary: spec.decoder.vocabulary, hasLatentTokens: spec.latentTokens !== undefined, takesTools: template.abilities.takesTools
    }
  }

  async generate (given: Input, givenOptions: GenerateOptions = {}): Promise<Generation> {
    const { spec, prompts, renderer: { template }, grammars: pool } = this.#parts
    const { vocabulary, hasLatentTokens } = this.#limits
    const base = checkPromptOptions(givenOptions)
    const input = checkInput(given, base.fields, vocabulary, template.rolesWithImages)
    const options = checkOptions(givenOptions, base, input.conversation, this.#limits)
    const { account, signal, samples, stop, sampling, calls } = options
    account?.reserve(samples * (BYTES.sample + stop.length * BYTES.stopString) + sampling.logitBias.length * BYTES.biasedToken)
    const outline = await prompts.outline(input, options, CONTEXTS_COUNTED * this.engine.info.maxModelLen)
    checkFits(input, outline, options, this.engine.info)
    const pixelBytes = outline.pictures.reduce((sum, picture) => sum + picture.bytes, 0)
    givenOptions.beforeDecode?.(pixelBytes)
    const embeddingBytes = options.returnLatentMaps ? outline.imageTokens * spec.decoder.width * BYTES.embedding : 0
    account?.reserve(outline.length * BYTES.promptToken + pixelBytes + embeddingBytes)

    const dialect = input.conversation === undefined ? PLAIN_TEXT : dialectOf(hasLatentTokens, outline.begun, calls !== undefined)
    const grammars = await acquireGrammars(pool, options, dialect)
    try {
      const constraints = this.#constraints(options, dialect, grammars)
      if (constraints !== undefined) account?.reserve(samples * vocabulary / 8)
      const pixels = outline.media.length === 0 ? [] : await loadPixels(outline.media)
      signal?.throwIfAborted()
      return new RunningGeneration(this.engine, this.#plan(outline, pixels, options, dialect, constraints))
    } catch (error) {
      releaseGrammars(grammars)
      throw error
    }
  }

  async tokenize (given: Input, givenOptions: TokenizeOptions = {}): Promise<Prompt> {
    const { prompts, renderer: { template } } = this.#parts
    const { returnPictures, ...rest } = givenOptions
    const options = checkPromptOptions(rest)
    const input = checkInput(given, options.fields, this.#limits.vocabulary, template.rolesWithImages)
    const outline = await prompts.outline(input, options, MAX_LISTED_TOKENS)
    if (outline.length > MAX_LISTED_TOKENS) options.fields.refuse(fieldOf(input), `has more than the ${MAX_LISTED_TOKENS} tokens that can be listed`)
    options.account?.reserve(outline.length * Int32Array.BYTES_PER_ELEMENT)
    const { prompt } = prompts.expand(outline)
    if (returnPictures !== true) return prompt
    const jpegs = await loadPreviews(outline.media)
    const pictures = outline.pictures.map(({ source, width, height, time }, index) =>
      ({ source, width, height, seconds: time?.seconds, jpeg: jpegs[index] as Uint8Array }))
    return { ...prompt, pictures }
  }

  async close (): Promise<void> {
    const { engine, grammars, reader, renderer } = this.#parts
    await Promise.all([engine.close(), grammars.close(), reader.close(), renderer.close()])
  }

  #constraints (options: CheckedOptions, dialect: Dialect, { answer, calls }: Grammars): Constraints | undefined {
    const { tokens, masks, spec: { latentTokens, eosTokens } } = this.#parts
    const { forcedMode: mode, thinkingBudget: budget, stopTokens, minTokens } = options
    const delayed = { tokens: stopTokens, steps: stopTokens.size === 0 ? 0 : minTokens }
    if ((answer ?? calls ?? mode) === undefined && budget === Infinity && delayed.steps === 0) return undefined
    // A raw reply is returned with its tags, but a mode or a budget is still a rule about them.
    const followsTags = dialect === PLAIN_TEXT && latentTokens !== undefined && answer === undefined
    return { tokens, masks, latentTokens, eosTokens, mode, budget, answer, calls, delayed, dialect: followsTags ? dialectOf(true, '', false) : dialect }
  }

  #plan (outline: Outline, pixels: Uint8Array[], options: CheckedOptions, dialect: Dialect, constraints?: Constraints): GenerationPlan {
    const { spec: { latentTokens, eosTokens, decoder }, settings: { tokenSide }, tokens, prompts } = this.#parts
    const { cacheScope, sampling, seed, samples, minTokens, ignoreEos, topLogprobs, returnLatents, returnLatentMaps, fields, account, signal } = options
    const { stop, stopTokens, includeStopString, skipSpecialTokens } = options
    const { prompt, offsets } = prompts.expand(outline)
    const images = outline.pictures.map(({ width, height, frames, digest }, index): PromptImage =>
      ({ offset: offsets[index] as number, width, height, frames, digest, pixels: pixels[index] as Uint8Array }))
    const maxTokens = Math.min(options.maxTokens, this.engine.info.maxModelLen - outline.length)
    const maxLatentTokens = Math.min(options.maxLatentTokens, maxTokens)
    return {
      prompt,
      width: decoder.width,
      params: { maxTokens: fields.name('maxTokens'), format: fields.name(options.format === undefined ? 'tools' : 'format') },
      account,
      signal,
      request: {
        prompt: prompt.tokenIds, images, cacheScope, sampling, seed, samples, maxTokens, minTokens, maxLatentTokens, ignoreEos, topLogprobs, returnLatents, returnLatentMaps
      },
      rules: {
        minTokens,
        maxLatentTokens,
        returnLatents,
        tokens,
        latentTokens,
        eosTokens,
        dialect,
        constraints,
        stop,
        stopTokens,
        includeStopString,
        skipSpecialTokens,
        startsInSpan: prompt.tokenIds.at(-1) === latentTokens?.start,
        returnLogprobs: topLogprobs !== undefined,
        imageGrids: images.map(({ width, height }) => ({ rows: height / tokenSide, columns: width / tokenSide }))
      }
    }
  }
}
