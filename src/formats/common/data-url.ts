import { setImmediate } from 'node:timers/promises'

/** Decoded between two turns of the event loop. */
const SLICE_BYTES = 1 << 20
const LONGEST_ESCAPE = 6
const HEADER = /^(?:\s|\\[nrt])*(?:data:[^,]*,)+/i
const BASE64_START = /^(?:[\w+/\s-]|\\[/nru]|%2[bf]){24}/i
const ESCAPE = /\\u([\da-f]{4})|%([\da-f]{2})|\\[nrt]/gi
const NOT_BASE64 = /[^\w+/-]/g

/** Whether the URL holds the image itself: a data URL, or bare base64. */
export function isInline (url: Buffer): boolean {
  const start = url.toString('latin1', 0, 512)
  return HEADER.test(start) || (BASE64_START.test(start) && !/[:.]/.test(start))
}

/**
 * Decodes an inline image over its own text, which may still have its JSON escapes. The header is ignored.
 * The base64 may be wrapped, unpadded, URL-safe or percent-encoded.
 */
export async function decodeInline (url: Buffer, sliceBytes = SLICE_BYTES): Promise<Buffer> {
  const buffer = url.subarray(HEADER.exec(url.toString('latin1', 0, 512))?.[0].length ?? 0)
  let read = 0
  let written = 0
  let leftOver = ''
  while (read < buffer.length) {
    if (read > 0) await setImmediate()
    const end = sliceEnd(buffer, read + sliceBytes)
    const text = leftOver + buffer.toString('latin1', read, end)
    read = end
    leftOver = ''
    // Node skips characters outside the alphabet, so a full yield proves that the slice was clean.
    const bytes = buffer.write(text, written, 'base64')
    if (bytes * 4 === text.length * 3) {
      written += bytes
      continue
    }
    const clean = text.replace(ESCAPE, unescape).replace(NOT_BASE64, '')
    const whole = clean.length - clean.length % 4
    written += buffer.write(clean.slice(0, whole), written, 'base64')
    leftOver = clean.slice(whole)
  }
  return buffer.subarray(0, written + buffer.write(leftOver, written, 'base64'))
}

/** Moves a cut back so that it does not fall inside an escape. */
function sliceEnd (buffer: Buffer, end: number): number {
  if (end >= buffer.length) return buffer.length
  const start = end - LONGEST_ESCAPE
  const escape = buffer.toString('latin1', start, end).search(/[\\%][^\\%]*$/)
  return escape < 0 ? end : start + escape
}

function unescape (_: string, unicode?: string, percent?: string): string {
  const code = unicode ?? percent
  return code === undefined ? '' : String.fromCharCode(parseInt(code, 16))
}
