// Reads bytes from a client or an image host, counting each chunk against the request's ticket.
import type { Readable } from 'node:stream'
import type { Ticket } from './admission.ts'
import { pace } from './read-pacer.ts'

const FIRST_CAPACITY = 1 << 16
/** Few and short copies: the last on the way to 256 MiB moves 32. */
const GROWTH = 8

/** On a refusal the stream is left open, since destroying a request would lose the reply that explains it. */
export function readChunks (
  stream: Readable,
  ticket: Ticket,
  signal: AbortSignal,
  onChunk: (chunk: Buffer) => void
): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted()
    const settle = (error?: unknown): void => {
      stream.off('data', onData).off('end', settle).off('error', settle)
      signal.removeEventListener('abort', onAbort)
      if (error === undefined) resolve()
      else reject(error)
    }
    const onAbort = (): void => settle(signal.reason)
    const onData = (chunk: Buffer): void => {
      try {
        ticket.receive(chunk.length)
        onChunk(chunk)
      } catch (error) {
        settle(error)
      }
    }
    stream.on('data', onData).on('end', settle).on('error', settle)
    signal.addEventListener('abort', onAbort)
    pace(stream)
  })
}

/** Copies chunks as they come, so that no long copy is left for the end. Untouched capacity costs no memory. */
export class ByteSink {
  #buffer: Buffer
  #length = 0
  readonly #expectedBytes: number

  /** A length that is only declared allocates little: even untouched buffers make the collector run. */
  constructor (expectedBytes = 0) {
    this.#expectedBytes = expectedBytes
    this.#buffer = Buffer.allocUnsafe(Math.min(expectedBytes || Infinity, FIRST_CAPACITY))
  }

  get bytes (): Buffer {
    return this.#buffer.subarray(0, this.#length)
  }

  readonly write = (chunk: Buffer): void => {
    const length = this.#length + chunk.length
    if (length > this.#buffer.length) {
      const larger = Buffer.allocUnsafe(this.#capacityFor(length))
      larger.set(this.bytes)
      this.#buffer = larger
    }
    this.#buffer.set(chunk, this.#length)
    this.#length = length
  }

  #capacityFor (length: number): number {
    const capacity = Math.max(length, GROWTH * this.#buffer.length)
    return length <= this.#expectedBytes ? Math.min(capacity, this.#expectedBytes) : capacity
  }
}

export async function readAll (
  stream: Readable,
  expectedBytes: number,
  ticket: Ticket,
  signal: AbortSignal
): Promise<Buffer> {
  const sink = new ByteSink(expectedBytes)
  await readChunks(stream, ticket, signal, sink.write)
  return sink.bytes
}
