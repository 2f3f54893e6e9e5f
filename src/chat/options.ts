// The one place where a request's options are checked and given their defaults.
import type { ModelSettings } from '../checkpoint/checkpoint.ts'
import { MAX_TOP_LOGPROBS, type Sampling } from '../engine/types.ts'
import { refuse } from '../input-error.ts'
import type { MediaRequest } from '../media/types.ts'
import { checkInteger, checkKeys, Fields, isRecord } from './fields.ts'
import {
  type AnswerFormat, type Conversation, type GenerateOptions, type PixelBounds, REASONING_MODES, type ReasoningMode, type Tool
} from './types.ts'

export const MAX_SAMPLES = 128
const MAX_STOPS = 64
const MAX_STOP_LENGTH = 1024
const MAX_BIASED_TOKENS = 16_384
const MAX_FPS = 120
/** The area of the largest image that Qwen3-VL takes. */
const MAX_MIN_PIXELS = 2 ** 24
const MAX_INT32 = 2 ** 31 - 1
/** Below it, dividing logits by the temperature could overflow, and sampling is greedy in all but name. */
const MIN_SAMPLING_TEMPERATURE = 1e-5

/* eslint-disable @stylistic/object-property-newline */
const OPTIONS: Record<keyof GenerateOptions, true> = {
  n: true, maxTokens: true, minTokens: true, ignoreEos: true, temperature: true, topP: true, topK: true, minP: true, seed: true,
  presencePenalty: true, frequencyPenalty: true, repetitionPenalty: true, logitBias: true, stop: true, stopTokens: true,
  includeStopString: true, skipSpecialTokens: true, format: true, toolChoice: true, parallelToolCalls: true, thinking: true,
  thinkingBudget: true, topLogprobs: true, reasoningMode: true, maxLatentTokens: true, returnLatents: true, returnLatentMaps: true,
  minPixels: true, maxPixels: true, fps: true, cacheScope: true, signal: true, beforeDecode: true, account: true, names: true
}
/* eslint-enable @stylistic/object-property-newline */

export interface ModelLimits {
  settings: ModelSettings
  vocabulary: number
  hasLatentTokens: boolean
  /** Whether the template tells the model of tools. */
  takesTools: boolean
}

/** All that making a prompt needs. */
export interface PromptOptions extends MediaRequest {
  fields: Fields
  cacheScope: string
  thinking: boolean | undefined
}

export interface CheckedOptions extends PromptOptions {
  seed: bigint
  samples: number
  maxTokens: number
  minTokens: number
  ignoreEos: boolean
  sampling: Sampling
  stop: string[]
  stopTokens: ReadonlySet<number>
  includeStopString: boolean
  skipSpecialTokens: boolean
  topLogprobs: number | undefined
  /** Undefined where the model chooses. */
  forcedMode: ReasoningMode | undefined
  thinkingBudget: number
  maxLatentTokens: number
  returnLatents: boolean
  returnLatentMaps: boolean
  format: AnswerFormat | undefined
  /** Undefined where no call can be made. */
  calls: { tools: readonly Tool[], required: boolean, parallel: boolean } | undefined
}

export function checkPixelBounds (bounds: PixelBounds, minName: string, maxName: string): PixelBounds {
  const minPixels = checkInteger(minName, bounds.minPixels, 0, MAX_MIN_PIXELS)
  const maxPixels = checkInteger(maxName, bounds.maxPixels, 1, Number.MAX_SAFE_INTEGER)
  if ((minPixels ?? 0) > (maxPixels ?? Infinity)) refuse(minName, `(${minPixels}) is above ${maxName} (${maxPixels})`)
  return { minPixels, maxPixels }
}

export function checkPromptOptions (options: GenerateOptions): PromptOptions {
  if (!isRecord(options as unknown)) refuse('options', 'must be an object, such as { maxTokens: 100 }')
  checkKeys('the options', options, OPTIONS)
  const { cacheScope = '', account, signal } = options
  const fields = new Fields(options.names)
  if (options.fps === 0) fields.refuse('fps', 'must be above 0')
  const { minPixels, maxPixels } = checkPixelBounds(options, fields.name('minPixels'), fields.name('maxPixels'))
  return {
    minPixels,
    maxPixels,
    fps: fields.number('fps', options.fps, 0, MAX_FPS),
    thinking: fields.flag('thinking', options.thinking),
    fields,
    cacheScope,
    account,
    signal
  }
}

function checkSampling (options: GenerateOptions, fields: Fields, { settings: { sampling: defaults }, vocabulary }: ModelLimits): Sampling {
  const temperature = fields.number('temperature', options.temperature, 0, 2) ?? defaults.temperature
  const topP = fields.number('topP', options.topP, 0, 1) ?? defaults.topP
  const topK = fields.integer('topK', options.topK, -1, MAX_INT32) ?? defaults.topK
  const biases = options.logitBias ?? new Map<number, number>()
  if (!(biases.size <= MAX_BIASED_TOKENS)) fields.refuse('logitBias', `must be a Map of at most ${MAX_BIASED_TOKENS} token ids`)
  const logitBias = [...biases]
  for (const [token, bias] of logitBias) {
    fields.token('logitBias', token, vocabulary)
    if (!(typeof bias === 'number' && Math.abs(bias) <= 100)) fields.refuse('logitBias', `must have numbers from -100 to 100, not ${bias}`)
  }
  // A nucleus of no mass still holds the likeliest token.
  const greedy = temperature < MIN_SAMPLING_TEMPERATURE || Math.fround(topP) === 0
  return {
    temperature: greedy ? 0 : temperature,
    topK: topK < 0 || topK >= vocabulary ? 0 : topK,
    topP: greedy ? 1 : topP,
    minP: fields.number('minP', options.minP, 0, 1) ?? defaults.minP,
    presencePenalty: fields.number('presencePenalty', options.presencePenalty, -2, 2) ?? 0,
    frequencyPenalty: fields.number('frequencyPenalty', options.frequencyPenalty, -2, 2) ?? 0,
    repetitionPenalty: fields.number('repetitionPenalty', options.repetitionPenalty, 0.01, 100) ?? defaults.repetitionPenalty,
    logitBias
  }
}

function checkStop (stop: readonly string[] | undefined, fields: Fields): string[] {
  return fields.list('stop', stop, MAX_STOPS, 'strings').map(text =>
    typeof text === 'string' && text.length > 0 && text.length <= MAX_STOP_LENGTH
      ? text.toWellFormed()
      : fields.refuse('stop', `strings must have 1 to ${MAX_STOP_LENGTH} characters`)
  )
}

function checkReasoning (
  options: GenerateOptions, fields: Fields, { settings, hasLatentTokens }: ModelLimits
): Pick<CheckedOptions, 'forcedMode' | 'thinkingBudget' | 'maxLatentTokens'> {
  const mode = options.reasoningMode ?? 'auto'
  const maxLatentTokens = fields.integer('maxLatentTokens', options.maxLatentTokens, 0, MAX_INT32) ?? settings.latentBudget
  const budget = fields.integer('thinkingBudget', options.thinkingBudget, 0, Number.MAX_SAFE_INTEGER) ?? Infinity
  const thinkingBudget = options.thinking === false ? 0 : budget
  if (mode !== 'auto' && !REASONING_MODES.includes(mode)) fields.refuse('reasoningMode', `must be one of auto, ${REASONING_MODES.join(', ')}`)
  if (mode === 'vision' || mode === 'interleaved') {
    const clash = `when ${fields.name('reasoningMode')} is "${mode}"`
    if (!hasLatentTokens) fields.refuse('reasoningMode', `cannot be "${mode}": this checkpoint has no latent tokens`)
    if (maxLatentTokens === 0) fields.refuse('maxLatentTokens', `must be at least 1 ${clash}`)
    if (thinkingBudget === 0) fields.refuse(options.thinking === false ? 'thinking' : 'thinkingBudget', `cannot rule out reasoning ${clash}`)
  }
  return { forcedMode: mode === 'auto' || !hasLatentTokens ? undefined : mode, thinkingBudget, maxLatentTokens }
}

function checkFormat (format: AnswerFormat | undefined, fields: Fields): AnswerFormat | undefined {
  if (format == null) return undefined
  if (format.type === 'json' && (format.schema == null || isRecord(format.schema))) return { type: 'json', schema: format.schema ?? undefined }
  if (format.type === 'regex' && typeof format.pattern === 'string') return format
  if (format.type === 'grammar' && typeof format.grammar === 'string') return format
  if (format.type === 'choice' && Array.isArray(format.choices) && format.choices.every(one => typeof one === 'string')) return format
  fields.refuse('format', 'must give a JSON Schema as an object, a pattern or grammar as a string, or choices as a list of strings')
}

function checkCalls (options: GenerateOptions, tools: readonly Tool[], fields: Fields, takesTools: boolean): CheckedOptions['calls'] {
  const choice = options.toolChoice ?? 'auto'
  const parallel = fields.flag('parallelToolCalls', options.parallelToolCalls) ?? true
  if (choice === 'none') return undefined
  if (choice === 'auto') return takesTools && tools.length > 0 ? { tools, required: false, parallel } : undefined
  if (choice !== 'required' && typeof choice.name !== 'string') fields.refuse('toolChoice', 'must be auto, none, required or one function')
  const chosen = choice === 'required' ? tools : tools.filter(({ name }) => name === choice.name)
  if (chosen.length === 0) fields.refuse('toolChoice', `asks for a function that is not among ${fields.name('tools')}`)
  return { tools: chosen, required: true, parallel: parallel && choice === 'required' }
}

/** `conversation` has been checked, and is undefined for a raw prompt. */
export function checkOptions (
  options: GenerateOptions, base: PromptOptions, conversation: Conversation | undefined, limits: ModelLimits
): CheckedOptions {
  const { fields } = base
  const maxTokens = fields.integer('maxTokens', options.maxTokens === -1 ? undefined : options.maxTokens, 1, Number.MAX_SAFE_INTEGER)
  const reasoning = checkReasoning(options, fields, limits)
  const format = checkFormat(options.format, fields)
  const calls = checkCalls(options, conversation?.tools ?? [], fields, limits.takesTools)
  if (conversation?.continueFinalMessage === true && (format !== undefined || calls?.required === true)) {
    fields.refuse('continueFinalMessage', `cannot go with ${fields.name(format === undefined ? 'toolChoice' : 'format')}, which binds a whole answer`)
  }
  if (conversation === undefined && format !== undefined && (reasoning.forcedMode ?? 'text') !== 'text') {
    fields.refuse('reasoningMode', `cannot open a span before the ${fields.name('format')} of a raw prompt`)
  }
  return {
    // First, since V8 makes a new hidden class on every call for a literal that starts with a spread.
    seed: BigInt(fields.integer('seed', options.seed, -(2 ** 63), 2 ** 64) ?? Math.floor(Math.random() * 2 ** 53)),
    samples: fields.integer('n', options.n, 1, MAX_SAMPLES) ?? 1,
    ...base,
    ...reasoning,
    maxTokens: maxTokens ?? Infinity,
    minTokens: fields.integer('minTokens', options.minTokens, 0, Math.min(maxTokens ?? Infinity, MAX_INT32)) ?? 0,
    ignoreEos: fields.flag('ignoreEos', options.ignoreEos) ?? false,
    sampling: checkSampling(options, fields, limits),
    stop: checkStop(options.stop, fields),
    stopTokens: new Set(fields.list('stopTokens', options.stopTokens, MAX_STOPS, 'ids').map(token => fields.token('stopTokens', token, limits.vocabulary))),
    includeStopString: fields.flag('includeStopString', options.includeStopString) ?? false,
    skipSpecialTokens: fields.flag('skipSpecialTokens', options.skipSpecialTokens) ?? true,
    topLogprobs: fields.integer('topLogprobs', options.topLogprobs, 0, MAX_TOP_LOGPROBS),
    returnLatents: fields.flag('returnLatents', options.returnLatents) ?? false,
    returnLatentMaps: fields.flag('returnLatentMaps', options.returnLatentMaps) ?? false,
    format,
    calls
  }
}
