import { readCheckpoint } from '../checkpoint/checkpoint.ts'
import { CheckpointError, formatBytes } from '../checkpoint/files.ts'
import { fingerprintOf } from '../checkpoint/fingerprint.ts'
import type { DownloadOptions } from '../checkpoint/hub-settings.ts'
import { resolveModel } from '../checkpoint/resolve.ts'
import { findSystemPrompt, type SystemPromptOptions } from '../checkpoint/system-prompt.ts'
import { loadEngine, probeDevice } from '../engine/index.ts'
import type { EngineOptions } from '../engine/types.ts'
import { GrammarPool } from '../grammar/pool.ts'
import { MediaReader } from '../media/reader.ts'
import { TextTokenizer } from '../tokenizer/text-tokenizer.ts'
import { TokenTable } from '../tokenizer/token-table.ts'
import { ChatModel } from './chat-model.ts'
import { checkInteger } from './fields.ts'
import { TokenMasks } from './guide/token-masks.ts'
import { PromptBuilder } from './prompt/builder.ts'
import { Renderer } from './prompt/renderer.ts'
import type { Model } from './types.ts'

export interface LoadOptions extends EngineOptions, DownloadOptions, SystemPromptOptions {
  /** A ceiling on each resized picture's area, which no request can raise. */
  maxPixels?: number
  /** Starts the threads for formats and tools now, so that the first request to need them does not wait. */
  warmGrammars?: boolean
}

/** Spares a download that is sure to be in vain. The engine makes the exact check, with the KV pool and scratch. */
async function checkWeightsFit (source: string, bf16Bytes: number, options: EngineOptions): Promise<void> {
  const { device, name, availableBytes, weightBits } = await probeDevice(options.device ?? 'auto', options)
  const bytes = bf16Bytes * weightBits / 16
  if (bytes <= availableBytes) return
  const smaller = await Promise.all(([device === 'cpu' ? 'int8' : 'fp8', 'int4'] as const).map(async quantization =>
    ({ quantization, bytes: bf16Bytes * (await probeDevice(device, { quantization })).weightBits / 16 })))
  const fitting = smaller.find(format => format.bytes < availableBytes)
  const quantise = fitting === undefined ? '' : `--quantization ${fitting.quantization} (about ${formatBytes(fitting.bytes)}), `
  throw new CheckpointError(
    `The weights of ${source} need at least ${formatBytes(bytes)} of memory, but ${device} (${name}) has ` +
      `${formatBytes(availableBytes)} free, so they were not downloaded. Use ${quantise}a machine with more memory, ` +
      'or a smaller model such as --model demo'
  )
}

/** `source` is a checkpoint folder, a Hugging Face id with an optional `@revision`, or `demo`. */
export async function loadModel (source: string, options: LoadOptions = {}): Promise<Model> {
  const { hub, onDownloadProgress, systemPromptFile, maxPixels, warmGrammars, ...engineOptions } = options
  const checkWeightBytes = (bytes: number): Promise<void> => checkWeightsFit(source, bytes, options)
  const { id, root, folder } = await resolveModel(source, { hub, onDownloadProgress, checkWeightBytes })
  const { spec, settings, tokenizer: definition, template } = await readCheckpoint(folder)
  const { latentTokens, eosTokens, tensors } = spec
  const hasLatentTokens = latentTokens !== undefined
  const { text: systemPrompt, source: systemPromptSource } = await findSystemPrompt(folder, hasLatentTokens, { systemPromptFile, hub })

  const tokenizer = new TextTokenizer(definition)
  const tokens = new TokenTable(definition, [...eosTokens, ...(Object.values(latentTokens ?? {}) as number[])])
  const renderer = new Renderer({ source: template, addedTokens: definition.addedTokens, imageToken: settings.imageToken })
  const reader = new MediaReader({ ...settings, ceiling: checkInteger('maxPixels', maxPixels, settings.tokenSide ** 2, Number.MAX_SAFE_INTEGER) })
  const prompts = await PromptBuilder.create({ settings, tokenizer, renderer, reader, hasLatentTokens, systemPrompt })
  const masks = await TokenMasks.create(tokens, tokenizer)
  const grammars = new GrammarPool(() => ({ ...tokens.allText(), eosTokens }))

  // Side by side, since both read the same pages.
  const fingerprinting = fingerprintOf(folder, { tensors, systemPrompt, quantization: options.quantization, hub })
  fingerprinting.catch(() => {})
  const engine = await loadEngine(spec, engineOptions)
  const fingerprint = await fingerprinting.catch(async error => {
    await engine.close()
    throw error
  })
  if (warmGrammars === true) grammars.warmUp()
  return new ChatModel({ id, root, systemPromptSource, fingerprint, engine, spec, settings, tokens, renderer, prompts, reader, masks, grammars })
}
