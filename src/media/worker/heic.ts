// libheif's C interface. The package's own wrapper has neither tiles nor colour profiles.
import { createRequire } from 'node:module'
import { codedToSrgb, putOnWhite } from '../stills/colour.ts'
import type { Size } from '../types.ts'
import { CLibrary } from './wasm.ts'

const COLOURSPACE_RGB = 1
const [INTERLEAVED_RGB, INTERLEAVED_RGBA, CHANNEL_INTERLEAVED] = [10, 11, 10]
const CROP_PROPERTY = Buffer.from('clap').readUInt32BE()
const STRICT_DECODING_AT = 21

const libheif = await CLibrary.load(createRequire(import.meta.url)('libheif-js/libheif-wasm/libheif.js'))
const { call, scratch: error } = libheif
const out = error + 16
const word = (at: number): number => libheif.heap.readUInt32LE(at)
const options = call('heif_decoding_options_alloc')
libheif.heap[options + STRICT_DECODING_AT] = 1

/** For functions that return a heif_error. Returns the first word that they wrote to `out`. */
function checked (name: string, ...args: number[]): number {
  call(name, error, ...args)
  if (word(error) === 0) return word(out)
  const message = word(error + 8)
  throw new Error(libheif.heap.toString('latin1', message, libheif.heap.indexOf(0, message)))
}

/** The upright picture as a grid of tiles. A phone's has dozens, which can be decoded side by side. */
export interface HeicLayout extends Size {
  columns: number
  rows: number
  tile: Size
  /** Where the first tile starts: before the picture's edge, if rotation has brought the grid's padding there. */
  left: number
  top: number
  /** Over 8 bits, or with transparency. */
  isDeep: boolean
  hasProfile: boolean
}

/** An uncompressed TIFF, which is how sharp can be given pixels together with their profile. */
function blankTiff ({ width, height }: Size, profile: Uint8Array): Uint8Array {
  const [LONG, UNDEFINED, PROFILE_AT] = [4, 7, 128]
  const [pixelsAt, bytes] = [PROFILE_AT + profile.length, 3 * width * height]
  const values = { 256: width, 257: height, 258: 8, 262: 2, 273: pixelsAt, 277: 3, 278: height, 279: bytes }
  const entries = Object.entries(values).map(([tag, value]) => [Number(tag), LONG, 1, value])
  entries.push([34675, UNDEFINED, profile.length, PROFILE_AT])
  const halves = (value = 0): number[] => [value & 0xffff, value >>> 16]
  const header = entries.flatMap(([tag = 0, type = 0, count, value]) => [tag, type, ...halves(count), ...halves(value)])
  const tiff = new Uint8Array(pixelsAt + bytes)
  new Uint16Array(tiff.buffer, 0, PROFILE_AT / 2).set([0x4949, 42, 8, 0, entries.length, ...header])
  tiff.set(profile, PROFILE_AT)
  return tiff
}

function flatten (rgba: Uint8Array, rgb: Uint8Array): void {
  for (let from = 0, to = 0; from < rgba.length; from += 4, to += 3) {
    for (let channel = 0; channel < 3; channel++) rgb[to + channel] = rgba[from + channel] as number
    putOnWhite(rgb, to, (rgba[from + 3] as number) / 255)
  }
}

export class HeicFile {
  readonly #bytes: number
  readonly #context = call('heif_context_alloc')
  /** Of the primary picture. */
  readonly #handle: number
  readonly #hasAlpha: boolean
  readonly #profile: Uint8Array

  constructor (data: Uint8Array) {
    this.#bytes = libheif.copyIn(data)
    checked('heif_context_read_from_memory_without_copy', this.#context, this.#bytes, data.length, 0)
    this.#handle = checked('heif_context_get_primary_image_handle', this.#context, out)
    this.#hasAlpha = this.#ask('has_alpha_channel') !== 0
    this.#profile = new Uint8Array(this.#ask('get_raw_color_profile_size'))
    if (this.#profile.length === 0) return
    const at = libheif.allocate(this.#profile.length)
    checked('heif_image_handle_get_raw_color_profile', this.#handle, at)
    libheif.heap.copy(this.#profile, 0, at)
    call('free', at)
  }

  layout (): HeicLayout {
    const size = { width: this.#ask('get_width'), height: this.#ask('get_height') }
    const isDeep = this.#hasAlpha || this.#ask('get_luma_bits_per_pixel') > 8
    const whole = { ...size, isDeep, hasProfile: this.#profile.length > 0, columns: 1, rows: 1, tile: size, left: 0, top: 0 }
    // libheif's tiles are not sound with a crop or an alpha plane.
    const crops = call('heif_item_get_properties_of_type', this.#context, this.#ask('get_item_id'), CROP_PROPERTY, 0, 0)
    if (crops > 0 || this.#hasAlpha) return whole
    checked('heif_image_handle_get_image_tiling', this.#handle, 1, out)
    const field = (index: number): number => word(out + 4 * index)
    const [columns, rows, tile] = [field(1), field(2), { width: field(3), height: field(4) }]
    const [spareWidth, spareHeight] = [columns * tile.width - size.width, rows * tile.height - size.height]
    if (spareWidth < 0 || spareWidth >= tile.width || spareHeight < 0 || spareHeight >= tile.height) return whole
    // Its offsets are right about which side the padding is on, but not about how wide it is.
    return { ...whole, columns, rows, tile, top: field(7) === 0 ? 0 : -spareHeight, left: field(8) === 0 ? 0 : -spareWidth }
  }

  /** One row of tiles, on white: in sRGB, or as a TIFF if the picture has a profile. */
  band ({ layout, row }: { layout: HeicLayout, row: number }): Uint8Array {
    const { width, height, columns, rows, tile, left, top } = layout
    const y = top + row * tile.height
    const size = { width, height: Math.min(y + tile.height, height) - Math.max(y, 0) }
    const band = layout.hasProfile ? blankTiff(size, this.#profile) : new Uint8Array(3 * width * size.height)
    const rgb = band.subarray(-3 * width * size.height)
    const wanted = [this.#handle, out, COLOURSPACE_RGB, this.#hasAlpha ? INTERLEAVED_RGBA : INTERLEAVED_RGB, options]
    for (let column = 0; column < columns; column++) {
      const image = columns * rows === 1 ? checked('heif_decode_image', ...wanted) : checked('heif_image_handle_decode_image_tile', ...wanted, column, row)
      this.#paste(image, left + column * tile.width, Math.min(y, 0), tile, rgb, size)
      call('heif_image_release', image)
    }
    if (!layout.hasProfile) this.#applyColourCodes(rgb)
    return band
  }

  close (): void {
    call('heif_image_handle_release', this.#handle)
    call('heif_context_free', this.#context)
    call('free', this.#bytes)
  }

  #ask (question: string): number {
    return call(`heif_image_handle_${question}`, this.#handle)
  }

  /** Copies what lies within the band of a tile whose corner is at (x, y). */
  #paste (image: number, x: number, y: number, tile: Size, band: Uint8Array, { width, height }: Size): void {
    const [first, end] = [Math.max(x, 0), Math.min(x + tile.width, width)]
    if (call('heif_image_get_primary_width', image) < end - x || call('heif_image_get_primary_height', image) < height - y) {
      throw new Error('a tile is smaller than its header says')
    }
    const plane = call('heif_image_get_plane_readonly2', image, CHANNEL_INTERLEAVED, out)
    const [stride, heap, channels] = [word(out), libheif.heap, this.#hasAlpha ? 4 : 3]
    for (let line = 0; line < height; line++) {
      const [from, to] = [plane + (line - y) * stride + channels * (first - x), 3 * (line * width + first)]
      const stop = from + channels * (end - first)
      if (channels === 3) heap.copy(band, to, from, stop)
      else flatten(heap.subarray(from, stop), band.subarray(to))
    }
  }

  #applyColourCodes (rgb: Uint8Array): void {
    call('heif_image_handle_get_nclx_color_profile', error, this.#handle, out)
    if (word(error) !== 0) return
    const codes = word(out)
    codedToSrgb(rgb, word(codes + 4), word(codes + 8))
    call('heif_nclx_color_profile_free', codes)
  }
}
