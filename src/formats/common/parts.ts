// The content parts that every format takes: those of Chat Completions, those of Responses, and vLLM's for video.
import pMap from 'p-map'
import { type Static, Type } from 'typebox'
import type { ContentPart, MediaPart, PixelBounds } from '../../chat/types.ts'
import { InputError } from '../../input-error.ts'
import { noEffect, optional, required, stringOr, unsupportedType } from './schema.ts'

export const MAX_MESSAGES = 4096
/** The most that Qwen3-VL's processor takes from a video. */
const MAX_FRAMES = 768
const PARALLEL_LOADS = 32
const NOT_LOADED = new Uint8Array()

export const boundFields = { min_pixels: optional(Type.Integer()), max_pixels: optional(Type.Integer()) }

const LinkSchema = stringOr(Type.Object({
  url: Type.String({ description: 'A data URL, or an http(s) URL.' }),
  ...boundFields,
  ...noEffect('detail', 'format')
}))

const fileFields = {
  file_data: optional(Type.String(), 'A PDF as a data URL.'),
  ...noEffect('filename', 'detail')
}

export const PartSchema = Type.Object({
  type: Type.String({ description: '`text`, `image_url`, `video_url`, `video` or `file`, or one of the API\'s own.' }),
  text: optional(Type.String()),
  refusal: optional(Type.String()),
  image_url: optional(LinkSchema),
  video_url: optional(LinkSchema),
  video: optional(Type.Array(Type.String(), { minItems: 1, maxItems: MAX_FRAMES }), 'The URLs of frames.'),
  file: optional(Type.Object(fileFields)),
  file_url: optional(Type.String()),
  ...fileFields,
  ...boundFields,
  ...noEffect('cache_control', 'prompt_cache_breakpoint', 'annotations', 'logprobs', 'parsed', 'thinking', 'signature')
})
export type WirePart = Static<typeof PartSchema>
type WireBounds = Pick<WirePart, 'min_pixels' | 'max_pixels'>

/** Where the bytes behind a request's URLs come from. */
export interface MediaStore {
  /** `source` names the content part. */
  load: (url: string, source: string) => Promise<Uint8Array>
  /** The text of a field that the body's parser may have taken for base64 and set aside. */
  text: (value: string) => string
}

/** Hands out media parts while a request is read, and fills in their bytes afterwards. */
export class MediaLinks {
  readonly store: MediaStore
  readonly #loads: Array<() => Promise<void>> = []
  #parts = 0
  #frames = 0

  constructor (store: MediaStore) {
    this.store = store
  }

  file (type: 'image' | 'video' | 'file', url: string, source: string, bounds?: PixelBounds): MediaPart {
    const part = { type, data: NOT_LOADED as Uint8Array, source, ...bounds }
    this.#parts++
    this.#loads.push(async () => { part.data = await this.store.load(url, source) })
    return part
  }

  frames (urls: readonly string[], source: string, bounds: PixelBounds): MediaPart {
    if ((this.#frames += urls.length) > MAX_FRAMES) {
      throw new InputError(`The request's lists of frames have more than ${MAX_FRAMES} in all.`, {
        param: source, code: 'too_many_images'
      })
    }
    const frames: Uint8Array[] = urls.map(() => NOT_LOADED)
    this.#parts++
    this.#loads.push(...urls.map((url, i) => async () => { frames[i] = await this.store.load(url, `${source}.video[${i}]`) }))
    return { type: 'frames', frames, source, ...bounds }
  }

  /** `param` names the field that holds the conversation. */
  async load (maxParts: number, param: string): Promise<void> {
    if (this.#parts > maxParts) {
      throw new InputError(`The request has ${this.#parts} images, videos and files, and the limit is ${maxParts}.`, {
        param, code: 'too_many_images'
      })
    }
    if (this.#parts > 0) await pMap(this.#loads, load => load(), { concurrency: PARALLEL_LOADS })
  }
}

export function boundsOf (outer: WireBounds, inner?: WireBounds): PixelBounds {
  return {
    minPixels: inner?.min_pixels ?? outer.min_pixels ?? undefined,
    maxPixels: inner?.max_pixels ?? outer.max_pixels ?? undefined
  }
}

function linkedPart (type: 'image' | 'video', wire: WirePart, source: string, links: MediaLinks): MediaPart {
  const link = required(wire[`${type}_url`], `${source}.${type}_url`)
  return typeof link === 'string'
    ? links.file(type, link, source, boundsOf(wire))
    : links.file(type, link.url, source, boundsOf(wire, link))
}

/** Gives nothing for reasoning that was sent back: the model is trained on histories without it. */
export function readPart (wire: WirePart, source: string, links: MediaLinks): ContentPart | [] {
  switch (wire.type) {
    case 'text':
    case 'input_text':
    case 'output_text':
      return { type: 'text', text: required(wire.text, `${source}.text`) }
    case 'refusal':
      return { type: 'text', text: required(wire.refusal, `${source}.refusal`) }
    case 'image_url':
    case 'input_image':
      return linkedPart('image', wire, source, links)
    case 'video_url':
    case 'input_video':
      return linkedPart('video', wire, source, links)
    case 'video':
      return links.frames(required(wire.video, `${source}.video`), source, boundsOf(wire))
    case 'file':
      return links.file('file', required(wire.file?.file_data, `${source}.file.file_data`), source, boundsOf(wire))
    case 'input_file':
      return links.file('file', required(wire.file_data ?? wire.file_url, `${source}.file_data`), source, boundsOf(wire))
    case 'thinking':
    case 'redacted_thinking':
    case 'reasoning':
      return []
    default:
      throw unsupportedType(source, wire.type, 'text, a picture, a video or a PDF')
  }
}

export function readContent (content: string | WirePart[], path: string, links: MediaLinks): string | ContentPart[] {
  return typeof content === 'string' ? content : content.flatMap((part, i) => readPart(part, `${path}[${i}]`, links))
}
