// sharp is built without HEVC. libheif decodes rows of tiles on several workers, while sharp applies the profile.
import pMap from 'p-map'
import sharp from 'sharp'
import { checkWorkingBytes, refuseImage } from '../errors.ts'
import type { Job } from '../job.ts'
import { MIB } from '../limits.ts'
import { resize, rgbBytes } from '../resize.ts'
import { area } from '../sizing.ts'
import type { MediaFile } from '../types.ts'
import type { HeicLayout } from '../worker/heic.ts'
import { FileInWorker, HeapOutgrown, PARALLEL_WORKERS, workerBytes } from '../worker/pool.ts'
import { refuseDamaged, type StillFormat } from './format.ts'
import { explainFailure } from './sharp-formats.ts'

const BASE_HEAP_BYTES = 32 * MIB
/** For each pixel of a tile, at 4:4:4. */
const [HEAP_BYTES_PER_PIXEL, DEEP_HEAP_BYTES_PER_PIXEL] = [14, 32]

function withMemory<T> (file: MediaFile, bytes: number, job: Job, work: (heic: FileInWorker<'heic'>) => Promise<T>): Promise<T> {
  checkWorkingBytes(file, bytes)
  return job.withMemory(bytes, () => work(new FileInWorker('heic', file, refuseImage, job))).catch((error: unknown) => {
    if (error instanceof HeapOutgrown) refuseDamaged(file, 'it is larger than its header says')
    throw error
  })
}

export const heic: StillFormat<HeicLayout> = {
  async pages (file, job) {
    const heapBytes = BASE_HEAP_BYTES + file.data.length
    return [await withMemory(file, workerBytes(file, heapBytes), job, heic => heic.call('layout', undefined, heapBytes))]
  },

  async read (file, layout, target, job) {
    const { width, height, rows, tile, top, isDeep, hasProfile } = layout
    const heapBytes = BASE_HEAP_BYTES + 3 * file.data.length + area(tile) * (isDeep ? DEEP_HEAP_BYTES_PER_PIXEL : HEAP_BYTES_PER_PIXEL)
    const bandBytes = rgbBytes({ width, height: tile.height })
    const concurrency = Math.min(rows, PARALLEL_WORKERS)
    const bytes = rgbBytes(layout) + concurrency * (workerBytes(file, heapBytes) + (hasProfile ? 2 : 1) * bandBytes)
    return await withMemory(file, bytes, job, async heic => {
      const readBand = async (row: number): Promise<Uint8Array> => {
        const band = await heic.call('band', { layout, row }, heapBytes)
        if (!hasProfile) return band
        return await job.onThread(band.length, () => sharp(band, { failOn: 'error' }).raw().toBuffer())
          .catch(error => explainFailure(file, error, job))
      }
      if (rows === 1) return await resize({ pixels: await readBand(0), width, height }, target, job)
      const pixels = Buffer.allocUnsafeSlow(rgbBytes(layout))
      await pMap(Array(rows).keys(), async row => {
        const start = rgbBytes({ width, height: Math.max(0, top + row * tile.height) })
        await job.inSlices(await readBand(row), (slice, offset) => pixels.set(slice, start + offset))
      }, { concurrency })
      return await resize({ pixels, width, height }, target, job)
    })
  }
}
