import type { RgbImage } from '../../engine/types.ts'
import { records } from '../child.ts'
import { checkWorkingBytes, detailOf } from '../errors.ts'
import { CORES, type Job } from '../job.ts'
import { FFMPEG_BYTES, VIDEO_TIME_LIMIT_SECONDS } from '../limits.ts'
import { rgbBytes } from '../resize.ts'
import type { MediaFile } from '../types.ts'
import { refuseDamaged, runOnVideo } from './ffmpeg.ts'
import type { VideoHeader } from './probe.ts'

/** One more than the cores, since frame threads wait on each other. */
const THREADS = Math.min(CORES + 1, 8)
/** The most that H.264 and HEVC refer to. */
const REFERENCE_FRAMES = 16
/** In ffmpeg's filters and output, and our own two. */
const RGB_FRAMES = 6
/** A browser's recording of a call starts small and grows. */
const LEAST_PIXEL_LIMIT = 1920 * 1088

/** An expression for `values[selected_n]`. It is a balanced tree, since ffmpeg limits an expression's depth. */
function lookUp (values: number[], start = 0, end = values.length): string {
  const middle = (start + end) >> 1
  if (middle === start) return `${values[start]}`
  return `if(lt(selected_n,${middle}),${lookUp(values, start, middle)},${lookUp(values, middle, end)})`
}

/** Gives `use` each of `frames`, which are in order, upright and at full size. A frame's pixels last until `use` resolves. */
export async function decodeFrames (
  file: MediaFile,
  header: VideoHeader,
  frames: number[],
  job: Job,
  use: (frame: number, image: RgbImage) => Promise<void>
): Promise<void> {
  const { width, height, stored, turn, ticks, pixelFormat, ffmpegVersion } = header
  // Decoders pad their rows.
  const mostPixels = Math.max((stored.width + 128) * (stored.height + 128), LEAST_PIXEL_LIMIT)
  const frameBytes = mostPixels * (pixelFormat.includes('420') ? 2 : 4) * (/[lb]e$/.test(pixelFormat) ? 2 : 1)
  const bytes = FFMPEG_BYTES + file.data.length + (REFERENCE_FRAMES + 2 * THREADS) * frameBytes + RGB_FRAMES * rgbBytes(header)
  const filters = [
    `select='gte(pts,${lookUp(frames.map(frame => ticks[frame] as number))})'`,
    `scale=${stored.width}:${stored.height}`,
    'format=rgb24',
    ...turn
  ]
  const timing = /^n?(4\.|5\.0)/.test(ffmpegVersion) ? '-vsync' : '-fps_mode'
  const run = {
    command: 'ffmpeg' as const,
    // Left to itself, ffmpeg would turn every frame, renumber their times, and hide damage.
    before: ['-nostdin', '-xerror', '-copyts', '-noautorotate', '-reinit_filter', '0', '-threads', `${THREADS}`, '-max_pixels', `${mostPixels}`],
    after: ['-map', '0:V:0', '-vf', filters.join(), timing, 'passthrough', '-frames:v', `${frames.length}`, '-threads', '1', '-f', 'rawvideo', 'pipe:1'],
    seconds: VIDEO_TIME_LIMIT_SECONDS
  }
  checkWorkingBytes(file, bytes)
  const { result: count, messages } = await job.withMemory(bytes, () => runOnVideo(file, run, job, async output => {
    // One frame is used while the next is read.
    const buffers = [Buffer.allocUnsafeSlow(rgbBytes(header)), Buffer.allocUnsafeSlow(rgbBytes(header))]
    let [count, using] = [0, Promise.resolve()]
    for await (const pixels of records(output, () => buffers[count % 2] as Buffer)) {
      await using
      using = use(frames[count++] as number, { pixels, width, height })
      using.catch(() => {})
    }
    await using
    return count
  }))
  if (count < frames.length) refuseDamaged(file, detailOf(messages) || 'some of its frames cannot be decoded')
}
