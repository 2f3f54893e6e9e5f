// A video, or frames that the caller sampled, as pairs of frames.
import pMap from 'p-map'
import type { VideoSettings } from '../../checkpoint/processor-config.ts'
import { refuseVideo } from '../errors.ts'
import { PARALLEL_DECODES } from '../job.ts'
import { type Part, type PartContext, pictureOf } from '../part.ts'
import { resize, rgbBytes } from '../resize.ts'
import { type SizeRule, targetSize } from '../sizing.ts'
import { inspectStills } from '../stills/index.ts'
import type { MediaFile, MediaInput, Picture, PixelBounds, Size } from '../types.ts'
import { decodeFrames } from './decode.ts'
import { probe } from './probe.ts'
import { inPairs, type Sample, sampleFrames, timeOfPair } from './sampling.ts'

/** Its pixel bounds are for all frames together. */
export type VideoRule = VideoSettings & SizeRule

/** A part's own bounds are for each frame. Its maximum can only lower the video's budget. */
function frameSize (size: Size, frames: number, rule: VideoRule, { minPixels, maxPixels }: PixelBounds): Size {
  const count = Math.max(frames, 2)
  const least = minPixels === undefined ? rule.minPixels : minPixels * count
  const bounds = { minPixels: least, maxPixels: Math.max(rule.maxPixels, least), ceiling: Math.min(rule.ceiling ?? Infinity, maxPixels ?? Infinity) }
  return targetSize(size, { ...rule, ...bounds }, count)
}

function picturesOf (pairs: Array<[Sample, Sample]>, size: Size, rule: VideoRule, digestOf: (frame: number) => string): Picture[] {
  return pairs.map(pair => ({
    ...pictureOf(size, rule.tokenSide, 2, pair.map(({ frame }) => digestOf(frame)).join('+')),
    time: timeOfPair(pair)
  }))
}

export async function videoPart (file: MediaFile & PixelBounds, rule: VideoRule, { job, identify }: PartContext): Promise<Part> {
  const [digest, header] = await identify(file, probe)
  const samples = sampleFrames(header, rule)
  const size = frameSize(header, samples.length, rule, file)
  const pairs = inPairs(samples)
  return {
    pictures: picturesOf(pairs, size, rule, frame => `${digest}@${frame}`),
    async decode (indices, use) {
      const halves = indices.flatMap(index => (pairs[index] as Sample[]).map(({ frame }) => frame))
      let [next, pair] = [0, Buffer.alloc(0)]
      await decodeFrames(file, header, [...new Set(halves)], job, async (frame, image) => {
        for (; halves[next] === frame; next++) {
          if (next % 2 === 0) pair = Buffer.allocUnsafeSlow(2 * rgbBytes(size))
          await resize(image, { ...size, into: half(pair, next % 2) }, job)
          if (next % 2 === 1) await use(indices[next >> 1] as number, pair)
        }
      })
    }
  }
}

export async function framesPart (input: MediaInput & { type: 'frames' }, rule: VideoRule, { job, identify }: PartContext): Promise<Part> {
  const count = input.frames.length
  if (count === 0 || count > rule.maxFrames) refuseVideo(input, `must have 1 to ${rule.maxFrames} frames, not ${count}`)
  const frames = await pMap(input.frames, async (data, index) => {
    const file = { data, source: `${input.source} (frame ${index + 1})` }
    const [digest, { format, pages }] = await identify(file, inspectStills)
    if (pages.length > 1) refuseVideo(input, `has a document of ${pages.length} pages as frame ${index + 1}`)
    return { file, digest, format, page: pages[0] as Size }
  }, { concurrency: PARALLEL_DECODES })
  const at = (frame: number): (typeof frames)[number] => frames[frame] as (typeof frames)[number]
  const sizeOf = (frame: number): string => `${at(frame).page.width}×${at(frame).page.height}`
  const odd = frames.findIndex((_, frame) => sizeOf(frame) !== sizeOf(0))
  if (odd !== -1) refuseVideo(input, `needs frames of one size, but frame 1 is ${sizeOf(0)} and frame ${odd + 1} is ${sizeOf(odd)}`)
  const size = frameSize(at(0).page, count, rule, input)
  const pairs = inPairs(frames.map((_, frame) => ({ frame, seconds: frame / rule.fps })))
  return {
    pictures: picturesOf(pairs, size, rule, frame => at(frame).digest),
    async decode (indices, use) {
      await pMap(indices, async index => {
        const pair = Buffer.allocUnsafeSlow(2 * rgbBytes(size))
        for (const [which, { frame }] of (pairs[index] as Sample[]).entries()) {
          const { file, format, page } = at(frame)
          await format.read(file, page, { ...size, into: half(pair, which) }, job)
        }
        await use(index, pair)
      }, { concurrency: PARALLEL_DECODES })
    }
  }
}

function half (pair: Uint8Array, which: number): Uint8Array {
  return pair.subarray(which * pair.length / 2, (which + 1) * pair.length / 2)
}
