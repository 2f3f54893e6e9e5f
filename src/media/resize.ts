import pMap from 'p-map'
import { addon } from '../engine/addon.ts'
import type { RgbImage } from '../engine/types.ts'
import { type Job, PARALLEL_DECODES } from './job.ts'
import { area } from './sizing.ts'
import type { Size, Target } from './types.ts'

const LEAST_PIXELS_IN_BAND = 500_000
/** Keeps each band short work, so that requests can take turns. */
const MOST_PIXELS_IN_BAND = 4_000_000

export const rgbBytes = (size: Size): number => 3 * area(size)

/** Pillow's antialiased bicubic, byte for byte. */
export async function resize (image: RgbImage, { width, height, into }: Target, job: Job): Promise<Uint8Array> {
  if (image.width === width && image.height === height && into === undefined) return image.pixels
  const resized = { pixels: into ?? Buffer.allocUnsafeSlow(rgbBytes({ width, height })), width, height }
  const pixels = Math.max(area(image), area(resized))
  const parallel = Math.min(PARALLEL_DECODES, Math.ceil(pixels / LEAST_PIXELS_IN_BAND))
  const bands = Math.min(height, parallel * Math.ceil(pixels / parallel / MOST_PIXELS_IN_BAND))
  const rowAt = (band: number): number => Math.floor(band * height / bands)
  await pMap(
    Array(bands).keys(),
    band => job.onThread(0, () => addon().resizeRows(image, resized, rowAt(band), rowAt(band + 1))),
    { concurrency: parallel }
  )
  return resized.pixels
}
