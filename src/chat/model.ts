import { readCheckpoint } from '../checkpoint/checkpoint.ts'
import { CheckpointError, formatBytes } from '../checkpoint/files.ts'
import type { DownloadOptions } from '../checkpoint/hub-settings.ts'
import { resolveModel } from '../checkpoint/resolve.ts'
import { findSystemPrompt, type SystemPromptOptions } from '../checkpoint/system-prompt.ts'
import { loadEngine, probeDevice } from '../engine/index.ts'
import type { EngineOptions } from '../engine/types.ts'
import { ImageLoader } from '../image/image-loader.ts'
import { TextTokenizer } from '../tokenizer/text-tokenizer.ts'
import { TokenTable } from '../tokenizer/token-table.ts'
import { ChatModel } from './chat-model.ts'
import { buildModeGuide } from './mode-guide.ts'
import { PromptBuilder } from './prompt.ts'
import { ChatTemplate } from './template.ts'
import type { Model } from './types.ts'

export interface LoadOptions extends EngineOptions, DownloadOptions, SystemPromptOptions {}

/** Spares a download that is sure to be in vain. The engine makes the exact check, with the KV pool and scratch. */
async function checkWeightsFit (source: string, bf16Bytes: number, options: EngineOptions): Promise<void> {
  const { device, name, availableBytes } = await probeDevice(options.device ?? 'auto')
  const packedShare = (options.packWeights ?? device === 'cpu') ? 12 / 16 : 1
  const bytes = bf16Bytes * (options.quantization === undefined ? packedShare : 8 / 16)
  if (bytes <= availableBytes) return
  const format = device === 'cpu' ? 'int8' : 'fp8'
  const quantise = bf16Bytes / 2 < availableBytes ? `--quantization ${format} (about ${formatBytes(bf16Bytes / 2)}), ` : ''
  throw new CheckpointError(
    `The weights of ${source} need at least ${formatBytes(bytes)} of memory, but ${device} (${name}) has ` +
      `${formatBytes(availableBytes)} free, so they were not downloaded. Use ${quantise}a machine with more memory, ` +
      'or a smaller model such as --model demo'
  )
}

/** `source` is a checkpoint folder, a Hugging Face id with an optional `@revision`, or `demo`. */
export async function loadModel (source: string, options: LoadOptions = {}): Promise<Model> {
  const { hub, onDownloadProgress, systemPromptFile, ...engineOptions } = options
  const checkWeightBytes = (bytes: number): Promise<void> => checkWeightsFit(source, bytes, options)
  const { id, root, folder } = await resolveModel(source, { hub, onDownloadProgress, checkWeightBytes })
  const { spec, settings, tokenizer: definition, template: templateSource } = await readCheckpoint(folder)
  const {
    latentTokens,
    decoder: { vocabulary }
  } = spec
  const systemPrompt = await findSystemPrompt(folder, latentTokens !== undefined, { systemPromptFile, hub })

  const tokenizer = new TextTokenizer(definition)
  const tokens = new TokenTable(definition, [...spec.eosTokens, ...(Object.values(latentTokens ?? {}) as number[])])
  const template = new ChatTemplate(templateSource, definition.addedTokens, settings.imageToken)
  const images = new ImageLoader()
  const prompts = await PromptBuilder.create({
    settings,
    vocabulary,
    tokenizer,
    template,
    images,
    systemPrompt: systemPrompt.text
  })
  const guide = latentTokens === undefined ? undefined : await buildModeGuide(tokens, tokenizer, latentTokens)

  const engine = await loadEngine({ ...spec, guide: guide?.table }, engineOptions)
  return new ChatModel({
    id,
    root,
    systemPromptSource: systemPrompt.source,
    engine,
    spec,
    settings,
    tokens,
    prompts,
    images,
    guideStates: guide?.firstState
  })
}
