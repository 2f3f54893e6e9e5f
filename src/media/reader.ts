// Turns the parts of a request into pictures: first their sizes from headers, and later their pixels.
import { createHash } from 'node:crypto'
import { LRUCache } from 'lru-cache'
import pMap from 'p-map'
import sharp from 'sharp'
import type { ImageSettings } from '../checkpoint/processor-config.ts'
import { refuseFile, refuseVideo } from './errors.ts'
import { Job, PARALLEL_DECODES } from './job.ts'
import { MAX_PICTURES } from './limits.ts'
import { type Decode, PixelCache } from './pixel-cache.ts'
import { rgbBytes } from './resize.ts'
import { area, type SizeRule, targetSize, withBounds } from './sizing.ts'
import { inspectStills, type Stills } from './stills/index.ts'
import type { Media, MediaFile, MediaInput, MediaRequest, Picture, Size } from './types.ts'
import { endIdleWorkers } from './worker/pool.ts'

const PREVIEW_SIDE = 1024
const SIDE_BY_SIDE = { concurrency: PARALLEL_DECODES }

export interface MediaSettings extends SizeRule, Partial<Pick<ImageSettings, 'video'>> {}

interface Part {
  pictures: Picture[]
  decode: Decode
}

export class MediaReader {
  readonly #settings: MediaSettings
  readonly #pixels = new PixelCache()
  readonly #stills = new LRUCache<string, Stills>({ maxSize: MAX_PICTURES, sizeCalculation: ({ pages }) => pages.length })

  constructor (settings: MediaSettings) {
    this.#settings = settings
  }

  /** Decodes no pixel. */
  async inspect (inputs: readonly MediaInput[], request: MediaRequest = {}): Promise<Media[]> {
    const job = new Job(request)
    const { cacheScope = '', signal } = request
    let count = 0
    return await pMap(inputs, async input => {
      const isVideo = input.type === 'video' || input.type === 'frames'
      if (input.type === 'frames' || isVideo) refuseVideo(input, 'cannot be read by this model', 'video_unsupported')
      const { pictures, decode } = await this.#inspectStills(input, request, job)
      count += pictures.length
      if (count > MAX_PICTURES) {
        refuseFile(input, `takes the request past its limit of ${MAX_PICTURES} pictures, pages and pairs of frames`, 'too_many_pages')
      }
      return { source: input.source, isVideo, pictures, job, decode: use => this.#pixels.read(pictures, cacheScope, decode, use, signal) }
    }, SIDE_BY_SIDE)
  }

  async close (): Promise<void> {
    await endIdleWorkers()
  }

  async #inspectStills (file: MediaInput & MediaFile, request: MediaRequest, job: Job): Promise<Part> {
    const digest = await digestOf(file.data, job)
    const key = `${digest} ${request.cacheScope}`
    const stills = this.#stills.get(key) ?? await inspectStills(file, job)
    this.#stills.set(key, stills)
    const rule = withBounds(withBounds(this.#settings, request), file)
    const pictures = stills.pages.map((page, index) => this.#picture(targetSize(page, rule), 1, `${digest} ${index}`))
    const decode: Decode = async (indices, use) => {
      await pMap(indices, async index => {
        await use(index, await stills.format.read(file, stills.pages[index] as Size, pictures[index] as Picture, job))
      }, { concurrency: stills.format.concurrency ?? PARALLEL_DECODES })
    }
    return { pictures, decode }
  }

  #picture (size: Size, frames: 1 | 2, digest: string): Picture {
    return { ...size, tokens: area(size) / this.#settings.tokenSide ** 2, frames, bytes: frames * rgbBytes(size), digest }
  }
}

async function digestOf (data: Uint8Array, job: Job): Promise<string> {
  const hash = createHash('sha256')
  await job.inSlices(data, slice => hash.update(slice))
  return hash.digest('hex')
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
