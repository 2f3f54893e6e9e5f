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
