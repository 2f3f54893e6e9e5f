// Turns the parts of a request into pictures: first their sizes from headers, and later their pixels.
import { createHash } from 'node:crypto'
import { LRUCache } from 'lru-cache'
import pMap from 'p-map'
import sharp from 'sharp'
import type { ImageSettings } from '../checkpoint/processor-config.ts'
import { blameHostIfShort, refuseFile, refuseVideo } from './errors.ts'
import { Job, PARALLEL_DECODES } from './job.ts'
import { MAX_PICTURES, MIB } from './limits.ts'
import type { Part, PartContext } from './part.ts'
import { PixelCache } from './pixel-cache.ts'
import { rgbBytes } from './resize.ts'
import { type SizeRule, withBounds } from './sizing.ts'
import { type Stills, stillsPart } from './stills/index.ts'
import type { Media, MediaFile, MediaInput, MediaRequest, Picture } from './types.ts'
import { framesPart, videoPart } from './video/index.ts'
import type { VideoHeader } from './video/probe.ts'
import { endIdleWorkers } from './worker/pool.ts'

const PREVIEW_SIDE = 1024

export interface MediaSettings extends SizeRule, Pick<ImageSettings, 'video'> {}

export class MediaReader {
  readonly #settings: MediaSettings
  readonly #pixels = new PixelCache()
  readonly #headers = new LRUCache<string, Stills | VideoHeader>({
    maxSize: 4 * MIB,
    sizeCalculation: header => 'pages' in header
      ? header.pages.reduce((sum, page) => sum + 1024 + (page.profile?.length ?? 0), 0)
      : 1024 + header.ticks.byteLength
  })

  constructor (settings: MediaSettings) {
    this.#settings = settings
  }

  /** Counts each part's tokens from its headers. */
  async inspect (inputs: readonly MediaInput[], request: MediaRequest = {}): Promise<Media[]> {
    const job = new Job(request)
    const { cacheScope = '', signal } = request
    const context: PartContext = { job, identify: (file, read) => this.#identify(file, read, cacheScope, job) }
    let count = 0
    return await pMap(inputs, async input => {
      const explain = (error: unknown): never => {
        blameHostIfShort(input, error)
        throw error
      }
      const part = await this.#partOf(input, request, context).catch(explain)
      count += part.pictures.length
      if (count > MAX_PICTURES) {
        refuseFile(input, `takes the request past its limit of ${MAX_PICTURES} pictures, pages and pairs of frames`, 'too_many_pages')
      }
      return {
        source: input.source,
        isVideo: input.type === 'video' || input.type === 'frames',
        pictures: part.pictures,
        job,
        decode: use => this.#pixels.read(part, cacheScope, use, signal).catch(explain)
      }
    }, { concurrency: PARALLEL_DECODES })
  }

  async close (): Promise<void> {
    await endIdleWorkers()
  }

  #partOf (input: MediaInput, request: MediaRequest, context: PartContext): Promise<Part> {
    const { video, ...imageRule } = this.#settings
    if (input.type === 'image' || input.type === 'file') return stillsPart(input, withBounds(withBounds(imageRule, request), input), context)
    if ('unsupported' in video) refuseVideo(input, `cannot be read by this model: ${video.unsupported}`, 'video_unsupported')
    const rule = { ...video, ...withBounds({ ...imageRule, ...video }, request), fps: request.fps ?? video.fps }
    return input.type === 'frames' ? framesPart(input, rule, context) : videoPart(input, rule, context)
  }

  async #identify<Header> (
    file: MediaFile,
    read: (file: MediaFile, job: Job) => Promise<Header>,
    scope: string,
    job: Job
  ): Promise<[string, Header]> {
    const hash = createHash('sha256')
    await job.inSlices(file.data, slice => hash.update(slice))
    const digest = hash.digest('hex')
    const key = `${read.name} ${digest} ${scope}`
    const header = this.#headers.get(key) ?? await read(file, job) as Stills | VideoHeader
    this.#headers.set(key, header)
    return [digest, header as Header]
  }
}

async function mapPictures (
  media: readonly Media[],
  convert: (pixels: Uint8Array, picture: Picture, job: Job) => Uint8Array | Promise<Uint8Array>,
  concurrency: number
): Promise<Uint8Array[]> {
  const parts = await pMap(media, async ({ pictures, decode, job }) => {
    const results = new Array<Uint8Array>(pictures.length)
    await decode(async (index, pixels) => {
      results[index] = await convert(pixels, pictures[index] as Picture, job)
    })
    return results
  }, { concurrency })
  return parts.flat()
}

/** One buffer for each picture. The caller has reserved their `bytes`. */
export function loadPixels (media: readonly Media[]): Promise<Uint8Array[]> {
  return mapPictures(media, pixels => pixels, PARALLEL_DECODES)
}

/** A small JPEG of what the model sees in each picture, or in the first frame of each pair. */
export function loadPreviews (media: readonly Media[]): Promise<Uint8Array[]> {
  const largest = media.flatMap(({ pictures }) => pictures).reduce((most, { bytes }) => Math.max(most, bytes), 0)
  media[0]?.job.reserve(PARALLEL_DECODES * largest)
  return mapPictures(media, async (pixels, { width, height }, job) => {
    const frame = pixels.subarray(0, rgbBytes({ width, height }))
    const jpeg = await job.onThread(frame.length, () => sharp(frame, { raw: { width, height, channels: 3 } })
      .resize(PREVIEW_SIDE, PREVIEW_SIDE, { fit: 'inside', withoutEnlargement: true })
      .jpeg({ quality: 80 })
      .toBuffer())
    job.reserve(jpeg.length)
    return jpeg
  }, 1)
}
