// Conversions to sRGB that sharp lacks. They run in JavaScript, so never on the server's event loop.

const LINEAR_STEPS = 2 ** 14
const SRGB_OF_LINEAR = Uint8ClampedArray.from({ length: LINEAR_STEPS + 1 }, (_, step) => {
  const light = step / LINEAR_STEPS
  return 255 * (light <= 0.0031308 ? 12.92 * light : 1.055 * light ** (1 / 2.4) - 0.055)
})

type Matrix = readonly [number, number, number, number, number, number, number, number, number]

const encode = (light: number): number =>
  SRGB_OF_LINEAR[light <= 0 ? 0 : light >= 1 ? LINEAR_STEPS : (light * LINEAR_STEPS + 0.5) | 0] as number

function writeSrgb (rgb: Uint8Array, at: number, matrix: Matrix, x: number, y: number, z: number): void {
  rgb[at] = encode(matrix[0] * x + matrix[1] * y + matrix[2] * z)
  rgb[at + 1] = encode(matrix[3] * x + matrix[4] * y + matrix[5] * z)
  rgb[at + 2] = encode(matrix[6] * x + matrix[7] * y + matrix[8] * z)
}

/** `opacity` runs from 0 to 1. */
export function putOnWhite (rgb: Uint8Array, at: number, opacity: number): void {
  for (let end = at + 3; at < end; at++) rgb[at] = 255.5 - (255 - (rgb[at] as number)) * opacity
}

/** With Bradford's adaptation. */
const SRGB_OF_XYZ_D50: Matrix = [3.1338561, -1.6168667, -0.4906146, -0.9787684, 1.9161415, 0.033454, 0.0719453, -0.2289914, 1.4052427]
const uncompressLab = (value: number): number => value > 6 / 29 ? value ** 3 : 3 * (6 / 29) ** 2 * (value - 4 / 29)

/** Files give Lab under D50. libvips reads it as D65, which turns blue to purple. */
export function labToSrgb (lab: Float32Array, channels: number): Uint8Array {
  const rgb = new Uint8Array(3 * lab.length / channels)
  for (let from = 0, to = 0; to < rgb.length; from += channels, to += 3) {
    const y = ((lab[from] as number) + 16) / 116
    const [x, z] = [y + (lab[from + 1] as number) / 500, y - (lab[from + 2] as number) / 200]
    writeSrgb(rgb, to, SRGB_OF_XYZ_D50, 0.96422 * uncompressLab(x), uncompressLab(y), 0.82521 * uncompressLab(z))
    if (channels > 3) putOnWhite(rgb, to, (lab[from + 3] as number) / 255)
  }
  return rgb
}

/** By the codes of ITU-T H.273: BT.2020 and Display P3. */
const SRGB_OF_PRIMARIES: Record<number, Matrix> = {
  9: [1.660491, -0.587641, -0.07285, -0.12455, 1.1329, -0.008349, -0.018151, -0.100579, 1.11873],
  12: [1.22494, -0.22494, 0, -0.042057, 1.042057, 0, -0.019638, -0.078636, 1.098274]
}
const SAME_PRIMARIES: Matrix = [1, 0, 0, 0, 1, 0, 0, 0, 1]

const srgbLight = (signal: number): number => signal <= 0.04045 ? signal / 12.92 : ((signal + 0.055) / 1.055) ** 2.4
/** PQ and HLG, scaled so that BT.2408's reference white is 1. What is brighter is clipped. */
const HDR_LIGHT: Record<number, (signal: number) => number> = {
  16: signal => {
    const root = signal ** (1 / 78.84375)
    return (Math.max(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125) * 10_000 / 203
  },
  18: signal => (signal <= 0.5 ? signal ** 2 / 3 : (Math.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12) / 0.26496256
}

export const isCodedAsSrgb = (primaries: number, transfer: number): boolean => !(primaries in SRGB_OF_PRIMARIES || transfer in HDR_LIGHT)

/** Converts, in place, a picture that names its colours by H.273's codes and not by a profile. */
export function codedToSrgb (pixels: Uint8Array, primaries: number, transfer: number): void {
  if (isCodedAsSrgb(primaries, transfer)) return
  const [matrix = SAME_PRIMARIES, toLight = srgbLight] = [SRGB_OF_PRIMARIES[primaries], HDR_LIGHT[transfer]]
  const light = Float32Array.from({ length: 256 }, (_, value) => toLight(value / 255))
  const lightAt = (at: number): number => light[pixels[at] as number] as number
  for (let at = 0; at < pixels.length; at += 3) writeSrgb(pixels, at, matrix, lightAt(at), lightAt(at + 1), lightAt(at + 2))
}
