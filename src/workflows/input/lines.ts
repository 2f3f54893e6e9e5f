import { createReadStream } from 'node:fs'
import { InputError } from '../../input-error.ts'

const NEWLINE = 0x0a
const LONGEST_LINE_MIB = 500 // Just under the longest string.

/** Each line with its newline, if it has one. Unlike readline, it keeps the bytes and never reads far ahead. */
export async function * linesOf (path: string): AsyncGenerator<{ number: number, bytes: Buffer }> {
  let pieces: Buffer[] = []
  let length = 0
  let number = 1
  for await (const chunk of createReadStream(path) as AsyncIterable<Buffer>) {
    for (let start = 0; start < chunk.length;) {
      const end = chunk.indexOf(NEWLINE, start) + 1 || chunk.length
      pieces.push(chunk.subarray(start, end))
      length += end - start
      start = end
      if (length > LONGEST_LINE_MIB * 2 ** 20) throw new InputError(`${path}, line ${number} is over ${LONGEST_LINE_MIB} MiB`)
      if (chunk[end - 1] !== NEWLINE) continue
      yield { number: number++, bytes: Buffer.concat(pieces) }
      pieces = []
      length = 0
    }
  }
  if (length > 0) yield { number, bytes: Buffer.concat(pieces) }
}
