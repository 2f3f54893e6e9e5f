// libheif's C interface. The package's own wrapper has neither tiles nor colour profiles.
import { createRequire } from 'node:module'
import { codedToSrgb, isCodedAsSrgb, putOnWhite } from '../stills/colour.ts'
import type { Size } from '../types.ts'
import { annexB, decoderConfigurations } from './hevc-stream.ts'
import { CLibrary } from './wasm.ts'

const COLOURSPACE_RGB = 1
const [INTERLEAVED_RGB, INTERLEAVED_RGBA, CHANNEL_INTERLEAVED] = [10, 11, 10]
const fourCC = (name: string): number => Buffer.from(name).readUInt32BE()
const [CROP, ROTATION, MIRROR, HEVC, GRID] = ['clap', 'irot', 'imir', 'hvc1', 'grid'].map(fourCC)
const STRICT_DECODING_AT = 21
/** Real ones are a few kilobytes. */
const MOST_PROFILE_BYTES = 2 ** 20
/** ffmpeg's names for the matrices of ITU-T H.273. */
const MATRICES: Record<number, string> = { 1: 'bt709', 2: 'bt601', 5: 'bt601', 6: 'bt601', 9: 'bt2020' }
const ROTATIONS: Record<number, string[]> = { 90: ['transpose=cclock'], 180: ['hflip', 'vflip'], 270: ['transpose=clock'] }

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
  profile: Uint8Array | undefined
}

/** The picture as a job for ffmpeg. */
export interface HevcPicture {
  stream: Uint8Array
  /** From its tiles to upright RGB. */
  filters: string[]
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
  readonly #length: number
  readonly #hasProfile: boolean

  constructor (data: Uint8Array) {
    this.#bytes = libheif.copyIn(data)
    this.#length = data.length
    checked('heif_context_read_from_memory_without_copy', this.#context, this.#bytes, data.length, 0)
    this.#handle = checked('heif_context_get_primary_image_handle', this.#context, out)
    this.#hasAlpha = this.#ask('has_alpha_channel') !== 0
    this.#hasProfile = this.#ask('get_raw_color_profile_size') > 0
  }

  layout (): HeicLayout {
    const size = { width: this.#ask('get_width'), height: this.#ask('get_height') }
    const isDeep = this.#hasAlpha || this.#ask('get_luma_bits_per_pixel') > 8
    const whole = { ...size, isDeep, profile: this.#profile(), columns: 1, rows: 1, tile: size, left: 0, top: 0 }
    // libheif's tiles are not sound with a crop or an alpha plane.
    if (this.#hasAlpha || this.#transforms(this.#ask('get_item_id')).some(({ type }) => type === CROP)) return whole
    const { columns, rows, tile, padsTop, padsLeft } = this.#tiling({ upright: true })
    const [spareWidth, spareHeight] = [columns * tile.width - size.width, rows * tile.height - size.height]
    if (spareWidth < 0 || spareWidth >= tile.width || spareHeight < 0 || spareHeight >= tile.height) return whole
    return { ...whole, columns, rows, tile, top: padsTop ? -spareHeight : 0, left: padsLeft ? -spareWidth : 0 }
  }

  /** One row of tiles, on white. It is in sRGB unless the picture has a profile. */
  band ({ layout, row }: { layout: HeicLayout, row: number }): Uint8Array {
    const { width, height, columns, rows, tile, left, top } = layout
    const y = top + row * tile.height
    const size = { width, height: Math.min(y + tile.height, height) - Math.max(y, 0) }
    const band = new Uint8Array(3 * width * size.height)
    const wanted = [this.#handle, out, COLOURSPACE_RGB, this.#hasAlpha ? INTERLEAVED_RGBA : INTERLEAVED_RGB, options]
    for (let column = 0; column < columns; column++) {
      const image = columns * rows === 1
        ? checked('heif_decode_image', ...wanted)
        : checked('heif_image_handle_decode_image_tile', ...wanted, column, row)
      this.#paste(image, left + column * tile.width, Math.min(y, 0), tile, band, size)
      call('heif_image_release', image)
    }
    const codes = this.#colourCodes()
    if (!this.#hasProfile && codes !== undefined) codedToSrgb(band, codes.primaries, codes.transfer)
    return band
  }

  /** Undefined for a picture that needs more than ffmpeg is asked for here, or that is out of the ordinary. */
  asHevc (): HevcPicture | undefined {
    const codes = this.#colourCodes()
    const matrix = codes === undefined ? 'auto' : MATRICES[codes.matrix]
    const needsColours = !this.#hasProfile && codes !== undefined && !isCodedAsSrgb(codes.primaries, codes.transfer)
    if (this.#hasAlpha || needsColours || matrix === undefined) return undefined
    const range = codes === undefined ? 'auto' : codes.isFullRange ? 'full' : 'limited'
    const { columns, rows, tile, size } = this.#tiling({ upright: false })
    try {
      return {
        stream: this.#stream(columns, rows),
        filters: [
          `scale=in_color_matrix=${matrix}:in_range=${range}`,
          'format=rgb24',
          `crop=${tile.width}:${tile.height}:0:0`,
          ...(columns * rows > 1 ? [`tile=${columns}x${rows}`, `crop=${size.width}:${size.height}:0:0`] : []),
          ...this.#uprightFilters(size)
        ]
      }
    } catch {
      return undefined
    }
  }

  close (): void {
    call('heif_image_handle_release', this.#handle)
    call('heif_context_free', this.#context)
    call('free', this.#bytes)
  }

  #ask (question: string): number {
    return call(`heif_image_handle_${question}`, this.#handle)
  }

  #profile (): Uint8Array | undefined {
    if (!this.#hasProfile) return undefined
    const bytes = this.#ask('get_raw_color_profile_size')
    if (bytes > MOST_PROFILE_BYTES) throw new Error('its colour profile is over 1 MiB')
    const at = libheif.allocate(bytes)
    checked('heif_image_handle_get_raw_color_profile', this.#handle, at)
    const profile = new Uint8Array(libheif.heap.subarray(at, at + bytes))
    call('free', at)
    return profile
  }

  #colourCodes (): { primaries: number, transfer: number, matrix: number, isFullRange: boolean } | undefined {
    call('heif_image_handle_get_nclx_color_profile', error, this.#handle, out)
    if (word(error) !== 0) return undefined
    const at = word(out)
    const codes = { primaries: word(at + 4), transfer: word(at + 8), matrix: word(at + 12), isFullRange: libheif.heap[at + 16] !== 0 }
    call('heif_nclx_color_profile_free', at)
    return codes
  }

  /** libheif's offsets are right about which side the padding is on, but not about how wide it is. */
  #tiling ({ upright }: { upright: boolean }): { columns: number, rows: number, tile: Size, size: Size, padsTop: boolean, padsLeft: boolean } {
    checked('heif_image_handle_get_image_tiling', this.#handle, Number(upright), out)
    const field = (index: number): number => word(out + 4 * index)
    const sizeAt = (index: number): Size => ({ width: field(index), height: field(index + 1) })
    return { columns: field(1), rows: field(2), tile: sizeAt(3), size: sizeAt(5), padsTop: field(7) !== 0, padsLeft: field(8) !== 0 }
  }

  #transforms (item: number): Array<{ id: number, type: number }> {
    const count = call('heif_item_get_transformation_properties', this.#context, item, out, 16)
    const ids = Array.from({ length: count }, (_, index) => word(out + 4 * index))
    return ids.map(id => ({ id, type: call('heif_item_get_property_type', this.#context, item, id) }))
  }

  #uprightFilters ({ width, height }: Size): string[] {
    const item = this.#ask('get_item_id')
    return this.#transforms(item).flatMap(({ id, type }) => {
      const ask = (what: string, ...args: number[]): number => call(`heif_item_get_property_transform_${what}`, this.#context, item, id, ...args)
      if (type === MIRROR) return [ask('mirror') === 0 ? 'vflip' : 'hflip']
      if (type === ROTATION) {
        if (ask('rotation_ccw') % 180 !== 0) [width, height] = [height, width]
        return ROTATIONS[ask('rotation_ccw')] ?? []
      }
      if (type !== CROP) throw new RangeError('an unknown transform')
      ask('crop_borders', width, height, out, out + 4, out + 8, out + 12)
      width -= word(out) + word(out + 8)
      height -= word(out + 4) + word(out + 12)
      return [`crop=${width}:${height}:${word(out)}:${word(out + 4)}`]
    })
  }

  #stream (columns: number, rows: number): Uint8Array {
    const typeOf = (item: number): number => call('heif_item_get_item_type', this.#context, item) >>> 0
    const primary = this.#ask('get_item_id')
    const configurations = decoderConfigurations(libheif.heap.subarray(this.#bytes, this.#bytes + this.#length))
    // The heap may move.
    for (const [item, configuration] of configurations) configurations.set(item, Buffer.from(configuration))
    const tiles: Buffer[] = []
    for (let index = 0, bytes = 0; index < columns * rows; index++) {
      const item = typeOf(primary) === GRID
        ? checked('heif_image_handle_get_grid_image_tile_id', this.#handle, 0, index % columns, Math.floor(index / columns), out)
        : primary
      if (typeOf(item) !== HEVC || (item !== primary && this.#transforms(item).length > 0)) throw new RangeError('not a plain tile')
      const at = checked('heif_item_get_item_data', this.#context, item, 0, out, out + 4)
      const tile = annexB(configurations.get(item) as Buffer, libheif.heap.subarray(at, at + word(out + 4)))
      call('heif_release_item_data', this.#context, out)
      // Tiles may share their data.
      if ((bytes += tile.length) > this.#length + 2 ** 20) throw new RangeError('longer than its file')
      tiles.push(tile)
    }
    return new Uint8Array(Buffer.concat(tiles))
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
}
