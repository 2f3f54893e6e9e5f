import type { ModelSpec } from '../engine/types.ts'
import { readGenerationConfig, type SamplingDefaults } from './generation-config.ts'
import { isTied, MERGE_SIZE, type ModelConfig, readModelConfig } from './model-config.ts'
import { type ImageSettings, readImageSettings, readTemplateSource, type TemplateSource } from './processor-config.ts'
import { locateTensors } from './safetensors.ts'
import { readTokenizerDefinition, type TokenizerDefinition } from './tokenizer-config.ts'

/** What requests need of a checkpoint once it is loaded. */
export interface ModelSettings extends Omit<ImageSettings, 'mean' | 'std'> {
  sampling: SamplingDefaults
  /** The default for the most vectors in one span. */
  latentBudget: number
  imageToken: number
  videoTokens: ModelConfig['videoTokens']
  /** Pixels along each side of one image token. */
  tokenSide: number
}

export interface Checkpoint {
  spec: ModelSpec
  settings: ModelSettings
  tokenizer: TokenizerDefinition
  template: TemplateSource
}

/** Reads and checks everything but the weights' values, which the engine checks as it loads them. */
export async function readCheckpoint (folder: string): Promise<Checkpoint> {
  const config = await readModelConfig(folder)
  const { mean, std, ...sizes } = await readImageSettings(folder, config.vision)
  const { sampling, eosTokens } = await readGenerationConfig(folder, config)
  const tensors = await locateTensors(folder)
  const { latentTokens, latentBudget, imageToken, videoTokens, maxPositions } = config
  return {
    spec: {
      decoder: {
        ...config.decoder,
        tied: isTied(
          config,
          tensors.some(({ name }) => name === 'lm_head.weight')
        )
      },
      vision: { ...config.vision, mean, std },
      latentTokens,
      eosTokens,
      tensors,
      maxPositions
    },
    settings: {
      sampling,
      latentBudget,
      imageToken,
      videoTokens,
      tokenSide: MERGE_SIZE * config.vision.patchSize,
      ...sizes
    },
    tokenizer: await readTokenizerDefinition(folder, config),
    template: await readTemplateSource(folder)
  }
}
