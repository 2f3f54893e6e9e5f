// sharp is built without HEVC. libheif reads the container, and decodes the tiles too where ffmpeg does not: in
// WebAssembly that is several times slower, and leaves out HEVC's deblocking.
import pMap from 'p-map'
import { ProgramError, readWhole, runProgram, TimeLimitError } from '../child.ts'
import { checkWorkingBytes, refuseImage, refuseSlow } from '../errors.ts'
import type { Job } from '../job.ts'
import { FFMPEG_BYTES, MIB, PICTURE_TIME_LIMIT_SECONDS } from '../limits.ts'
import { resize, rgbBytes } from '../resize.ts'
import { area } from '../sizing.ts'
import type { MediaFile } from '../types.ts'
import type { HeicLayout } from '../worker/heic.ts'
import { FileInWorker, HeapOutgrown, PARALLEL_WORKERS, workerBytes } from '../worker/pool.ts'
import { refuseDamaged, type StillFormat } from './format.ts'
import { applyProfile } from './heic-profile.ts'
import { explainFailure } from './sharp-formats.ts'

/** For each pixel of a tile, at 4:4:4. */
const [TILE_BYTES_PER_PIXEL, DEEP_TILE_BYTES_PER_PIXEL] = [14, 32]
/** Put together, turned, and on its way out. */
const COPIES_IN_FFMPEG = 3

const containerBytes = ({ data }: MediaFile): number => 32 * MIB + 3 * data.length

function withMemory<T> (file: MediaFile, bytes: number, job: Job, work: (heic: FileInWorker<'heic'>) => Promise<T>): Promise<T> {
  checkWorkingBytes(file, bytes)
  return job.withMemory(bytes, () => work(new FileInWorker('heic', file, refuseImage, job))).catch((error: unknown) => {
    if (error instanceof HeapOutgrown) refuseDamaged(file, 'it is larger than its header says')
    throw error
  })
}

/** Undefined if ffmpeg is absent or has any complaint, so that libheif has the last word on a file. */
async function decodeByFfmpeg (file: MediaFile, heic: FileInWorker<'heic'>, layout: HeicLayout, job: Job): Promise<Uint8Array | undefined> {
  const hevc = await heic.call('asHevc', undefined, containerBytes(file))
  if (hevc === undefined) return undefined
  const { columns, rows, tile } = layout
  const args = [
    '-v', 'error', '-xerror', '-err_detect', 'explode', '-max_pixels', `${(tile.width + 256) * (tile.height + 256)}`,
    // Without this, it decodes the first tiles twice to learn their format.
    '-nofind_stream_info',
    '-threads', `${PARALLEL_WORKERS}`, '-thread_type', columns * rows > 1 ? 'frame' : 'slice',
    '-protocol_whitelist', 'pipe', '-f', 'hevc', '-i', 'pipe:0',
    '-map', '0', '-vf', hevc.filters.join(), '-frames:v', '1', '-threads', '1', '-f', 'rawvideo', 'pipe:1'
  ]
  const pixels = Buffer.allocUnsafeSlow(rgbBytes(layout))
  const program = { command: 'ffmpeg', args, input: hevc.stream, source: file.source, seconds: PICTURE_TIME_LIMIT_SECONDS, signal: job.signal }
  try {
    const { result: isWhole, messages } = await runProgram(program, output => readWhole(output, pixels))
    return isWhole && messages === '' ? pixels : undefined
  } catch (error) {
    if (error instanceof TimeLimitError) refuseSlow(file, PICTURE_TIME_LIMIT_SECONDS)
    if (!(error instanceof ProgramError) && (error as NodeJS.ErrnoException)?.code !== 'ENOENT') throw error
  }
}

async function decodeByLibheif (heic: FileInWorker<'heic'>, layout: HeicLayout, heapBytes: number, job: Job): Promise<Uint8Array> {
  const { width, rows, tile, top } = layout
  if (rows === 1) return await heic.call('band', { layout, row: 0 }, heapBytes)
  const pixels = Buffer.allocUnsafeSlow(rgbBytes(layout))
  await pMap(Array(rows).keys(), async row => {
    const start = rgbBytes({ width, height: Math.max(0, top + row * tile.height) })
    await job.inSlices(await heic.call('band', { layout, row }, heapBytes), (slice, offset) => pixels.set(slice, start + offset))
  }, { concurrency: PARALLEL_WORKERS })
  return pixels
}

export const heic: StillFormat<HeicLayout> = {
  async pages (file, job) {
    const heapBytes = containerBytes(file)
    return [await withMemory(file, workerBytes(file, heapBytes), job, heic => heic.call('layout', undefined, heapBytes))]
  },

  async read (file, layout, target, job) {
    const { width, height, rows, tile, isDeep, profile } = layout
    const heapBytes = containerBytes(file) + area(tile) * (isDeep ? DEEP_TILE_BYTES_PER_PIXEL : TILE_BYTES_PER_PIXEL)
    const decodingBytes = Math.max(
      Math.min(rows, PARALLEL_WORKERS) * (workerBytes(file, heapBytes) + rgbBytes({ width, height: tile.height })),
      FFMPEG_BYTES + heapBytes + COPIES_IN_FFMPEG * rgbBytes(layout)
    )
    return await withMemory(file, rgbBytes(layout) + decodingBytes, job, async heic => {
      const pixels = await decodeByFfmpeg(file, heic, layout, job) ?? await decodeByLibheif(heic, layout, heapBytes, job)
      if (profile !== undefined) await applyProfile(pixels, width, profile, job).catch(error => explainFailure(file, error, job))
      return await resize({ pixels, width, height }, target, job)
    })
  }
}
