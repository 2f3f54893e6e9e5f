// The picture and video settings and the chat template, in each place that transformers has kept them.
import { basename, join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import type { VisionConfig } from '../engine/types.ts'
import { Fields } from './fields.ts'
import { CheckpointError, messageOf, missing, readOptionalText } from './files.ts'
import { MERGE_SIZE, type ModelConfig } from './model-config.ts'

const BICUBIC = 3
const IMAGE_FILE = 'preprocessor_config.json'
const VIDEO_FILE = 'video_preprocessor_config.json'

interface PixelSettings extends Pick<VisionConfig, 'mean' | 'std'> {
  minPixels: number
  maxPixels: number
}

/** The pixel bounds are for all the frames of a video together. */
export interface VideoSettings {
  minPixels: number
  maxPixels: number
  fps: number
  minFrames: number
  maxFrames: number
}

export interface ImageSettings extends PixelSettings {
  video: VideoSettings | { unsupported: string }
}

export interface TemplateSource {
  file: string
  text: string
}

function readChannels (fields: Fields, key: string, above: number): [number, number, number] {
  const values = fields.list<number>(
    key,
    `numbers above ${above}`,
    value => typeof value === 'number' && value > above
  )
  return values.length === 3 ? (values as [number, number, number]) : fields.fail(key, 'must have three numbers')
}

function readPixelSettings (fields: Fields, vision: ModelConfig['vision']): PixelSettings {
  for (const key of ['do_resize', 'do_rescale', 'do_normalize']) fields.supportOnly(key, true)
  fields.supportOnly('resample', BICUBIC)
  fields.supportOnly('merge_size', MERGE_SIZE)
  fields.number('rescale_factor', 0.003921, 0.003922, 1 / 255)
  for (const [key, size] of [
    ['patch_size', vision.patchSize],
    ['temporal_patch_size', vision.temporalPatchSize]
  ] as const) {
    if (fields.count(key, size) !== size) fields.fail(key, `must be ${size}, as in config.json`)
  }
  const bound = (key: string, sizeKey: string): number => {
    if (fields.has(key)) return fields.count(key)
    const size = fields.object('size')
    return size.count(size.has(key) ? key : sizeKey)
  }
  const [minPixels, maxPixels] = [bound('min_pixels', 'shortest_edge'), bound('max_pixels', 'longest_edge')]
  if (minPixels > maxPixels) fields.fail('min_pixels', `(${minPixels}) is above max_pixels (${maxPixels})`)
  return {
    mean: readChannels(fields, 'image_mean', -1),
    std: readChannels(fields, 'image_std', 0),
    minPixels,
    maxPixels
  }
}

/** A fault here costs the checkpoint only its video. Unlike the picture processor, this one goes by `size` alone. */
function readVideoSettings (fields: Fields, image: PixelSettings, vision: ModelConfig['vision']): ImageSettings['video'] {
  try {
    if (vision.temporalPatchSize !== 2) fields.fail('temporal_patch_size', 'must be 2')
    const size = fields.object('size', {})
    const values = {
      image_mean: image.mean,
      image_std: image.std,
      ...fields.values,
      min_pixels: size.count('shortest_edge', image.minPixels),
      max_pixels: size.count('longest_edge', image.maxPixels)
    }
    const { mean, std, minPixels, maxPixels } = readPixelSettings(new Fields(fields.file, values), vision)
    if (!isDeepStrictEqual([mean, std], [image.mean, image.std])) fields.fail('image_mean', "and image_std must be the pictures'")
    return {
      minPixels,
      maxPixels,
      fps: fields.number('fps', 0.001, 120, 2),
      minFrames: fields.count('min_frames', 4),
      maxFrames: fields.count('max_frames', 768)
    }
  } catch (error) {
    return { unsupported: messageOf(error).replace(fields.file, basename(fields.file)) }
  }
}

export async function readImageSettings (folder: string, vision: ModelConfig['vision']): Promise<ImageSettings> {
  const processor = await Fields.readOptional(join(folder, 'processor_config.json'))
  const read = async (key: string, name: string): Promise<Fields | undefined> =>
    processor?.has(key) === true ? processor.object(key) : await Fields.readOptional(join(folder, name))
  const imageFields = (await read('image_processor', IMAGE_FILE)) ?? missing(join(folder, IMAGE_FILE))
  // As in transformers, the picture settings stand in for absent video settings.
  const videoFields = (await read('video_processor', VIDEO_FILE)) ?? imageFields
  const image = readPixelSettings(imageFields, vision)
  return { ...image, video: readVideoSettings(videoFields, image, vision) }
}

export async function readTemplateSource (folder: string): Promise<TemplateSource> {
  const file = join(folder, 'chat_template.jinja')
  const text = await readOptionalText(file)
  // Jinja drops a file's last newline.
  if (text !== undefined) return { file, text: text.replace(/\n$/, '') }
  for (const name of ['chat_template.json', 'tokenizer_config.json']) {
    const fields = await Fields.readOptional(join(folder, name))
    if (fields?.has('chat_template') !== true) continue
    if (!Array.isArray(fields.values.chat_template)) return { file: fields.file, text: fields.string('chat_template') }
    const named = fields.objects('chat_template').find(entry => entry.values.name === 'default')
    return { file: fields.file, text: named?.string('template') ?? fields.fail('chat_template', 'has no default') }
  }
  throw new CheckpointError(
    `${folder} has no chat template in chat_template.jinja, chat_template.json or tokenizer_config.json`
  )
}
