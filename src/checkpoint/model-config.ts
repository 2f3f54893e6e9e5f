// config.json, as transformers 4 and 5 write it.
import { join } from 'node:path'
import type { DecoderConfig, LatentTokens, VisionConfig } from '../engine/types.ts'
import { Fields } from './fields.ts'

export const MERGE_SIZE = 2
const LATENT_FIELDS = ['latent_start_id', 'latent_id', 'latent_end_id']

export interface ModelConfig {
  fields: Fields
  decoder: Omit<DecoderConfig, 'tied'>
  vision: Omit<VisionConfig, 'mean' | 'std'>
  maxPositions: number
  imageToken: number
  /** Absent if the checkpoint lacks any of them. */
  videoTokens?: { start: number, pad: number, end: number }
  latentTokens?: LatentTokens
  /** The default for the most vectors in one span. */
  latentBudget: number
}

function readRope (text: Fields, headSize: number): Pick<DecoderConfig, 'ropeTheta' | 'mropeSection'> {
  const rope = text.object(text.has('rope_parameters') ? 'rope_parameters' : 'rope_scaling')
  rope.supportOnly('rope_type', 'default')
  rope.supportOnly('type', 'default', 'mrope')
  rope.supportOnly('mrope_interleaved', true)
  for (const fields of [text, rope]) fields.supportOnly('partial_rotary_factor', 1)
  const section = rope.indices('mrope_section', headSize)
  if (section.length !== 3) rope.fail('mrope_section', 'must have three numbers')
  return {
    ropeTheta: (rope.has('rope_theta') ? rope : text).number('rope_theta', 1, 1e15),
    mropeSection: section as [number, number, number]
  }
}

function readDecoder (text: Fields): ModelConfig['decoder'] {
  text.supportOnly('hidden_act', 'silu')
  text.supportOnly('attention_bias', false)
  text.supportOnly('use_sliding_window', false)
  text.supportOnly('num_experts', 0)
  const heads = text.count('num_attention_heads')
  const kvHeads = text.count('num_key_value_heads', heads)
  if (heads % kvHeads !== 0) text.fail('num_key_value_heads', `(${kvHeads}) must divide num_attention_heads (${heads})`)
  const headSize = text.count('head_dim', 128)
  return {
    layers: text.count('num_hidden_layers'),
    width: text.count('hidden_size'),
    mlpWidth: text.count('intermediate_size'),
    heads,
    kvHeads,
    headSize,
    vocabulary: text.count('vocab_size'),
    normEpsilon: text.number('rms_norm_eps', 1e-30, 1, 1e-6),
    ...readRope(text, headSize)
  }
}

function readVision (vision: Fields, decoder: ModelConfig['decoder']): ModelConfig['vision'] {
  vision.supportOnly('hidden_act', 'gelu_pytorch_tanh')
  vision.supportOnly('in_channels', 3)
  vision.supportOnly('spatial_merge_size', MERGE_SIZE)
  const [blocks, width, heads] = [vision.count('depth'), vision.count('hidden_size'), vision.count('num_heads')]
  if (width % (4 * heads) !== 0) vision.fail('hidden_size', `(${width}) must be a multiple of 4 × num_heads (${heads})`)
  if (vision.count('out_hidden_size') !== decoder.width) {
    vision.fail('out_hidden_size', `must equal text_config.hidden_size (${decoder.width})`)
  }
  const positionGridSide = Math.sqrt(vision.count('num_position_embeddings'))
  if (!Number.isInteger(positionGridSide)) vision.fail('num_position_embeddings', 'must be a square number')
  const deepstackBlocks = vision.indices('deepstack_visual_indexes', blocks)
  if (deepstackBlocks.some((block, index) => block <= (deepstackBlocks[index - 1] ?? -1))) {
    vision.fail('deepstack_visual_indexes', 'must be in rising order')
  }
  return {
    blocks,
    width,
    mlpWidth: vision.count('intermediate_size'),
    heads,
    patchSize: vision.count('patch_size', 16),
    temporalPatchSize: vision.count('temporal_patch_size', 2),
    positionGridSide,
    deepstackBlocks
  }
}

function readVideoTokens (fields: Fields, vocabulary: number): ModelConfig['videoTokens'] {
  const keys = ['vision_start_token_id', 'video_token_id', 'vision_end_token_id']
  if (!keys.every(key => fields.has(key))) return undefined
  const [start, pad, end] = keys.map(key => fields.index(key, vocabulary)) as [number, number, number]
  return { start, pad, end }
}

function readLatentTokens (fields: Fields, vocabulary: number): LatentTokens | undefined {
  if (!LATENT_FIELDS.some(key => fields.has(key))) return undefined
  const [start, step, end] = LATENT_FIELDS.map(key => fields.index(key, vocabulary)) as [number, number, number]
  if (new Set([start, step, end]).size < 3) fields.fail(LATENT_FIELDS.join(', '), 'must all differ')
  return { start, step, end }
}

export async function readModelConfig (folder: string): Promise<ModelConfig> {
  const fields = await Fields.read(join(folder, 'config.json'))
  fields.string('model_type')
  fields.supportOnly('model_type', 'qwen3_vl')
  const text = fields.object('text_config')
  for (const section of [fields, text]) {
    if (!section.has('quantization_config')) continue
    section.fail('quantization_config',
      'is set, but quantised checkpoints are not supported. Use the BF16 weights, with --quantization if need be')
  }
  const decoder = readDecoder(text)
  return {
    fields,
    decoder,
    vision: readVision(fields.object('vision_config'), decoder),
    maxPositions: text.count('max_position_embeddings'),
    imageToken: fields.index('image_token_id', decoder.vocabulary),
    videoTokens: readVideoTokens(fields, decoder.vocabulary),
    latentTokens: readLatentTokens(fields, decoder.vocabulary),
    latentBudget: 2 * fields.index('max_latent_token', 2 ** 20, 32)
  }
}

/** The flag may stand at the top, in `text_config` or both, and transformers leaves it out where it is the default. */
export function isTied ({ fields }: ModelConfig, hasOutputHead: boolean): boolean {
  const flags = [fields, fields.object('text_config')].map(section => section.values.tie_word_embeddings)
  return hasOutputHead
    ? flags.includes(true) && !flags.includes(false)
    : flags.includes(true) || !flags.includes(false)
}
