// libjpeg fills in what a JPEG lacks with no more than a warning, and many cameras' files draw harmless warnings too.
import type { SharpOptions } from 'sharp'

const END_MARKER = Buffer.of(0xff, 0xd9)
const SCAN_MARKER = Buffer.of(0xff, 0xda)
const COEFFICIENTS = 64
/** Far more than an encoder writes. */
const MOST_MARKERS = 10_000

/** Whether its scans give every coefficient its last bit. A progressive file that is cut between scans is only blurred. */
function hasAllScans (jpeg: Buffer, channels: number): boolean {
  let [at, finished, markers] = [2, 0, 0]
  // By their lengths, since a thumbnail has scans of its own.
  while (jpeg[at + 1] !== SCAN_MARKER[1] && at + 4 <= jpeg.length && markers++ < MOST_MARKERS) at += 2 + jpeg.readUInt16BE(at + 2)
  for (; at !== -1 && markers++ < MOST_MARKERS; at = jpeg.indexOf(SCAN_MARKER, at + 2)) {
    const components = jpeg[at + 4] ?? 0
    const [first = 0, last = 0, bits = 1] = jpeg.subarray(at + 5 + 2 * components)
    if ((bits & 15) === 0) finished += components * (last - first + 1)
  }
  return finished >= channels * COEFFICIENTS
}

/** Takes a JPEG that has every pixel, with or without its end marker. */
export async function decodeWholeJpeg<T> (
  data: Uint8Array,
  channels: number,
  decode: (data: Uint8Array, failOn: SharpOptions['failOn']) => Promise<T>
): Promise<T> {
  try {
    return await decode(data, 'warning')
  } catch (error) {
    const { message } = error as Error
    if (/premature end of data segment|timeout/i.test(message)) throw error
    if (!/premature end of (JPEG|input)/i.test(message)) return await decode(data, 'error')
    const ended = Buffer.concat([data, END_MARKER])
    if (!hasAllScans(ended, channels)) throw error
    return await decode(ended, 'warning')
  }
}
