// What a video's container says, and when each frame is shown.
import { createInterface } from 'node:readline'
import type { Readable } from 'node:stream'
import { detailOf, refuseVideo } from '../errors.ts'
import type { Job } from '../job.ts'
import { FFMPEG_BYTES, MAX_ASPECT_RATIO, MAX_FRAME_PIXELS, MAX_VIDEO_FRAMES, MAX_VIDEO_SECONDS, MIB, PICTURE_TIME_LIMIT_SECONDS } from '../limits.ts'
import { area } from '../sizing.ts'
import type { MediaFile, Size } from '../types.ts'
import { containerOf, refuseDamaged, runOnVideo } from './ffmpeg.ts'

const ENTRIES = 'packet=pts,duration,flags:packet_side_data=side_data_type:' +
  'stream=codec_name,width,height,pix_fmt,avg_frame_rate,time_base:stream_side_data=displaymatrix:program_version=version'
/** For the container's index, and the frame that ffprobe decodes. */
const PROBE_BYTES = 128 * MIB

export interface Timeline {
  /** When each frame is shown, in order, in the stream's own units. */
  ticks: Float64Array
  secondsPerTick: number
  seconds: number
  /** The average that the container states, or NaN. */
  statedFps: number
}

/** The size is the upright one. */
export interface VideoHeader extends Size, Timeline {
  stored: Size
  /** ffmpeg's filters that turn a stored frame upright. */
  turn: string[]
  pixelFormat: string
  ffmpegVersion: string
}

interface Listing {
  ticks: number[]
  end: number
  stream: Record<string, string>
  /** The display matrix, row by row. */
  matrix: number[]
}

async function readListing (file: MediaFile, output: Readable): Promise<Listing> {
  const listing: Listing = { ticks: [], end: -Infinity, stream: {}, matrix: [] }
  let [packets, tick, duration] = [0, NaN, 0]
  const lines = createInterface({ input: output })
  output.once('close', () => lines.close())
  for await (const line of lines) {
    const [key = '', value = ''] = line.split('=')
    if (key === 'pts') tick = Number(value)
    else if (key === 'duration') duration = Number(value) || 0
    else if (key === 'flags') {
      if (++packets > MAX_VIDEO_FRAMES) refuseVideo(file, `has more than the limit of ${MAX_VIDEO_FRAMES} frames`, 'video_too_long')
      // D marks what was trimmed away, and is kept only for other frames to refer to.
      if (value.includes('D') || Number.isNaN(tick)) continue
      listing.ticks.push(tick)
      listing.end = Math.max(listing.end, tick + duration)
    } else if (/^encryption/i.test(value)) refuseVideo(file, 'is encrypted')
    else if (/^\d{8}:/.test(line)) listing.matrix.push(...line.split(/\s+/).slice(1).map(Number))
    else listing.stream[key] = value
  }
  return listing
}

/** A stored point (x, y) is shown at (ax + cy, bx + dy). */
function turnOf ([a = 1, b = 0,, c = 0, d = 1]: number[]): string[] {
  if (Math.abs(b) <= Math.abs(a)) return [...(a < 0 ? ['hflip'] : []), ...(d < 0 ? ['vflip'] : [])]
  return [`transpose=${c < 0 ? (b < 0 ? 'clock_flip' : 'clock') : b < 0 ? 'cclock' : 'cclock_flip'}`]
}

function ratio (text = ''): number {
  const [numerator, denominator] = text.split('/')
  return Number(numerator) / Number(denominator)
}

/** Reads the file once, and decodes no more than its first frames. */
export async function probe (file: MediaFile, job: Job): Promise<VideoHeader> {
  containerOf(file)
  const { result: { stream, matrix, end, ...listing }, messages } = await job.withMemory(FFMPEG_BYTES + PROBE_BYTES + file.data.length, () =>
    runOnVideo(file, {
      command: 'ffprobe',
      before: ['-max_pixels', `${MAX_FRAME_PIXELS}`],
      // A capital V passes over cover art.
      after: ['-select_streams', 'V:0', '-show_entries', ENTRIES, '-of', 'default=noprint_wrappers=1'],
      seconds: PICTURE_TIME_LIMIT_SECONDS
    }, job, output => readListing(file, output)))
  if (stream.codec_name === undefined) refuseVideo(file, 'has no picture track, or is cut short before it')
  const stored = { width: Number(stream.width), height: Number(stream.height) }
  if (area(stored) > MAX_FRAME_PIXELS || /max pixel count/.test(messages)) {
    refuseVideo(file, `has frames above the limit of ${MAX_FRAME_PIXELS} pixels`, 'image_too_large')
  }
  if (/partial file|ended prematurely/i.test(messages)) refuseDamaged(file, 'it ends before its last frame')
  if (stream.codec_name === 'unknown') refuseVideo(file, 'is encrypted, or has a codec that ffmpeg does not know')
  if (listing.ticks.length === 0 || !(area(stored) > 0)) refuseDamaged(file, detailOf(messages) || 'it has no frame')
  if (Math.max(stored.width, stored.height) > MAX_ASPECT_RATIO * Math.min(stored.width, stored.height)) {
    refuseVideo(file, `is ${stored.width}×${stored.height}, and its aspect ratio is above the limit of ${MAX_ASPECT_RATIO}`)
  }
  // A frame that is never shown shares its time with the next.
  const ticks = Float64Array.from(listing.ticks).sort().filter((tick, index, all) => tick !== all[index - 1])
  const secondsPerTick = ratio(stream.time_base)
  const seconds = (end - (ticks[0] as number)) * secondsPerTick
  if (!(seconds <= MAX_VIDEO_SECONDS)) {
    refuseVideo(file, `lasts ${Math.ceil(seconds)} s, above the limit of ${MAX_VIDEO_SECONDS} s`, 'video_too_long')
  }
  const turn = turnOf(matrix)
  const upright = turn[0]?.startsWith('transpose') === true ? { width: stored.height, height: stored.width } : stored
  const { pix_fmt: pixelFormat = '', version: ffmpegVersion = '', avg_frame_rate: rate } = stream
  return { ...upright, stored, turn, pixelFormat, ffmpegVersion, ticks, secondsPerTick, seconds, statedFps: ratio(rate) }
}
