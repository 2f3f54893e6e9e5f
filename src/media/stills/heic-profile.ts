import pMap from 'p-map'
import sharp from 'sharp'
import { type Job, PARALLEL_DECODES } from '../job.ts'
import type { Size } from '../types.ts'

/** Rows that are converted at a time, as short work. */
const BAND_PIXELS = 1_000_000
const [LONG, UNDEFINED, PROFILE_AT] = [4, 7, 128]

/** An uncompressed TIFF, which is how sharp can be given pixels together with their profile. */
function tiffOf (rgb: Uint8Array, { width, height }: Size, profile: Uint8Array): Buffer {
  const values = { 256: width, 257: height, 258: 8, 262: 2, 273: PROFILE_AT + profile.length, 277: 3, 278: height, 279: rgb.length }
  const entries = Object.entries(values).map(([tag, value]) => [Number(tag), LONG, 1, value])
  entries.push([34675, UNDEFINED, profile.length, PROFILE_AT])
  const halves = (value = 0): number[] => [value & 0xffff, value >>> 16]
  const header = new Uint16Array(PROFILE_AT / 2)
  header.set([0x4949, 42, 8, 0, entries.length, ...entries.flatMap(([tag = 0, type = 0, count, value]) => [tag, type, ...halves(count), ...halves(value)])])
  return Buffer.concat([new Uint8Array(header.buffer), profile, rgb])
}

/** Converts rows to sRGB in place. */
export async function applyProfile (rgb: Uint8Array, width: number, profile: Uint8Array, job: Job): Promise<void> {
  const bandBytes = 3 * width * Math.ceil(BAND_PIXELS / width)
  const starts = Array.from({ length: Math.ceil(rgb.length / bandBytes) }, (_, band) => band * bandBytes)
  await pMap(starts, start => job.onThread(0, async () => {
    const band = rgb.subarray(start, start + bandBytes)
    band.set(await sharp(tiffOf(band, { width, height: band.length / 3 / width }, profile), { failOn: 'error' }).raw().toBuffer())
  }), { concurrency: PARALLEL_DECODES })
}
