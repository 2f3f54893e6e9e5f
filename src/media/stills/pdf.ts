// A page is measured at 150 dpi, and drawn straight at the size that the model sees.
import { refuseFile } from '../errors.ts'
import type { Job } from '../job.ts'
import { MAX_PAGE_BYTES, MIB } from '../limits.ts'
import { resize, rgbBytes } from '../resize.ts'
import type { MediaFile, Size } from '../types.ts'
import { FileInWorker, HeapOutgrown, PARALLEL_WORKERS, workerBytes } from '../worker/pool.ts'
import type { StillFormat } from './format.ts'

/** No header tells what a page takes, so one that outgrows an allowance starts again with the next. */
const ALLOWANCES = [64 * MIB, 256 * MIB, MAX_PAGE_BYTES]

async function withinAllowance<T> (
  file: MediaFile,
  resultBytes: number,
  job: Job,
  work: (document: FileInWorker<'pdf'>, heapBytes: number) => Promise<T>
): Promise<T> {
  for (const allowance of ALLOWANCES) {
    const heapBytes = allowance + file.data.length + resultBytes
    try {
      return await job.withMemory(workerBytes(file, heapBytes), () => work(new FileInWorker('pdf', file, refuseFile, job), heapBytes))
    } catch (error) {
      if (!(error instanceof HeapOutgrown)) throw error
    }
  }
  refuseFile(file, `is a PDF with a page that needs more than the limit of ${MAX_PAGE_BYTES / MIB} MiB to draw`, 'image_too_large')
}

export const pdf: StillFormat<Size & { index: number }> = {
  concurrency: PARALLEL_WORKERS,

  async pages (file, job) {
    const sizes = await withinAllowance(file, 0, job, (document, heapBytes) => document.call('sizes', undefined, heapBytes))
    return sizes.map((size, index) => ({ ...size, index }))
  },

  async read (file, { index }, target, job) {
    const { width, height } = target
    const pixels = await withinAllowance(file, rgbBytes(target), job, (document, heapBytes) =>
      document.call('draw', { index, width, height }, heapBytes))
    return await resize({ pixels, width, height }, target, job)
  }
}
