import { decode } from 'bmp-ts'
import { putOnWhite } from '../stills/colour.ts'

const PLAIN_HEADER_BYTES = 40

export class BmpFile {
  readonly #data: Buffer

  constructor (data: Uint8Array) {
    this.#data = Buffer.from(data.buffer)
    // The colour masks of a longer header count only where the file says so, but bmp-ts always applies them.
    if (this.#data.readUInt32LE(30) === 0 && this.#data.readUInt16LE(28) >= 16) this.#data.writeUInt32LE(PLAIN_HEADER_BYTES, 14)
  }

  rgb (): Uint8Array {
    const bitmap = decode(this.#data, { toRGBA: true, maxResolutionInMP: Infinity })
    const { data: rgba, bitPP } = bitmap
    // Many programs leave the fourth byte zero throughout, and mean no transparency by it.
    const hasAlpha = bitPP === 32 && rgba.some((value, at) => at % 4 === 3 && value !== 0)
    // bmp-ts widens 5 and 6 bits with zeros, which leaves white grey.
    const [lowBits, greenBits] = bitPP !== 16 ? [8, 8] : [5, Reflect.get(bitmap, 'maskGreen') === 0x7e0 ? 6 : 5]
    const rgb = new Uint8Array(rgba.length / 4 * 3)
    for (let from = 0, to = 0; to < rgb.length; from += 4, to += 3) {
      for (let channel = 0; channel < 3; channel++) {
        const value = rgba[from + channel] as number
        rgb[to + channel] = value | value >> (channel === 1 ? greenBits : lowBits)
      }
      if (hasAlpha) putOnWhite(rgb, to, (rgba[from + 3] as number) / 255)
    }
    return rgb
  }

  close (): void {}
}
