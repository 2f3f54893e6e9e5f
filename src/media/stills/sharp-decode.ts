// What sharp is asked, and the memory that it then takes.
import sharp, { type Metadata, type Sharp, type SharpOptions } from 'sharp'
import type { RgbImage } from '../../engine/types.ts'
import { MAX_IMAGE_PIXELS, MIB, PICTURE_TIME_LIMIT_SECONDS } from '../limits.ts'
import { area } from '../sizing.ts'
import type { Size } from '../types.ts'
import { labToSrgb } from './colour.ts'
import { decodeWholeJpeg } from './jpeg.ts'
import { convertPlainYCbCr, pixelsDecodedAtOnce, type TiffPage } from './tiff.ts'

const WHITE_LEVELS = [1, 255, 65535]
const WHITE_OVERSHOOT = 1.5
const SAMPLE_BYTES: Record<string, number> = { uchar: 1, char: 1, ushort: 2, short: 2, uint: 4, int: 4, float: 4 }
/** libvips keeps about this many rows between its stages. */
const ROWS_IN_FLIGHT = 1024

// libvips would keep recent pictures, which no later request can name.
sharp.cache(false)

/** The size is the upright one. */
export interface Header extends Size, Pick<Metadata,
  'format' | 'space' | 'depth' | 'channels' | 'hasProfile' | 'isProgressive' | 'orientation' | 'chromaSubsampling'> {
  tiff?: TiffPage
}

export async function readHeader (data: Uint8Array, tiff?: TiffPage): Promise<Header> {
  const { autoOrient, format, space, depth, channels, hasProfile, isProgressive, orientation, chromaSubsampling } =
    await sharp(data, { failOn: 'error', limitInputPixels: false, page: tiff?.index }).metadata()
  return { format, space, depth, channels, hasProfile, isProgressive, orientation, chromaSubsampling, tiff, ...autoOrient }
}

export const isLab = ({ space }: Pick<Header, 'space'>): boolean => space === 'lab' || space === 'labs'

/** What the format's decoder holds for each pixel, beside our result. From its peak memory on a 12 MP picture. */
function decoderBytes ({ format, space, channels, isProgressive, chromaSubsampling }: Header, pixelBytes: number): number {
  if (isLab({ space })) return 16
  if (format === 'jpeg') return !isProgressive ? 0 : chromaSubsampling === '4:2:0' ? 3 : 2 * channels
  if (format === 'png') return isProgressive ? pixelBytes : 0
  if (format === 'gif') return 9
  if (format === 'webp') return 9
  if (format === 'heif') return pixelBytes === 3 ? 17 : 26
  return 0
}

/** The most that `decode` takes, its result included. */
export function workingBytes (header: Header): number {
  const { width, height, channels, depth, orientation = 1, tiff } = header
  const pixelBytes = channels * (SAMPLE_BYTES[depth] ?? 8)
  const turning = orientation > 1 ? pixelBytes : 0
  const rows = Math.min(area(header), ROWS_IN_FLIGHT * Math.max(width, height)) + (tiff === undefined ? 0 : pixelsDecodedAtOnce(tiff.tags))
  return area(header) * (3 + turning + decoderBytes(header, pixelBytes)) + rows * pixelBytes + MIB
}

async function labToRgb (pipeline: Sharp, { depth, channels }: Header): Promise<RgbImage> {
  if (depth === 'short' && channels > 3) throw new Error('16-bit Lab with transparency is not supported')
  const { data, info: { width, height } } =
    await pipeline.pipelineColourspace('lab').toColourspace('lab').raw({ depth: 'float' }).toBuffer({ resolveWithObject: true })
  const lab = new Float32Array(data.buffer, data.byteOffset, data.length / 4)
  // sharp reports four channels for all 8-bit Lab, which libvips packs into four bytes.
  return { pixels: labToSrgb(lab, lab.length / (width * height)), width, height }
}

async function toRgb (data: Uint8Array, header: Header, failOn: SharpOptions['failOn']): Promise<RgbImage> {
  const { space, depth, hasProfile, tiff } = header
  const options = { autoOrient: true, failOn, limitInputPixels: MAX_IMAGE_PIXELS, page: tiff?.index }
  const pipeline = sharp(data, options).timeout({ seconds: PICTURE_TIME_LIMIT_SECONDS })
  if (isLab(header)) return await labToRgb(pipeline, header)
  pipeline.flatten({ background: 'white' }).toColourspace('srgb')
  // Left at 16 bits, sharp would convert from the profile to Display P3 rather than to sRGB.
  if (space === 'rgb16' && hasProfile) pipeline.pipelineColourspace('srgb')
  if (space === 'b-w' && depth !== 'uchar') {
    // Float and wide integer samples do not say what white is. Take the first usual value that covers them.
    const most = (await sharp(data, options).stats()).channels[0]?.max ?? 0
    pipeline.linear(255 / (WHITE_LEVELS.find(level => most <= level * WHITE_OVERSHOOT) ?? 2 ** 31), 0.5)
  }
  if (tiff !== undefined) convertPlainYCbCr(tiff.tags, pipeline)
  const { data: pixels, info: { width, height, channels } } = await pipeline.raw().toBuffer({ resolveWithObject: true })
  if (channels !== 3) throw new Error(`its ${channels} channels do not make a colour picture`)
  return { pixels, width, height }
}

/** The first frame, upright, on white, in 8-bit sRGB. */
export function decode (data: Uint8Array, header: Header): Promise<RgbImage> {
  if (header.format !== 'jpeg') return toRgb(data, header, 'error')
  return decodeWholeJpeg(data, header.channels, (jpeg, failOn) => toRgb(jpeg, header, failOn))
}
