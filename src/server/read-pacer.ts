// Left alone, Node reads megabytes from every busy socket in each turn of the event loop. A few hundred uploads then
// keep /health and running streams waiting for many seconds. So once a turn has read its share, streams are paused,
// and later resumed in order. Sizes queue apart, so that a photo does not wait behind a crowd of far larger uploads.
import type { IncomingHttpHeaders } from 'node:http'
import type { Readable } from 'node:stream'

const BYTES_PER_TURN = 1 << 18
/** Ordinary requests fit in this, and never wait. */
export const FREE_BYTES = 1 << 17

class Lane {
  readonly mostBytes: number
  readonly #paused = new Set<Readable>()
  #resumed: Readable | undefined
  #bytesThisTurn = 0
  #nextTurn: NodeJS.Immediate | undefined

  constructor (mostBytes: number) {
    this.mostBytes = mostBytes
  }

  count (stream: Readable, bytes: number): void {
    this.#bytesThisTurn += bytes
    const othersWait = this.#paused.size > 0 && stream !== this.#resumed
    if (othersWait || this.#bytesThisTurn >= BYTES_PER_TURN) this.#paused.add(stream.pause())
    this.#nextTurn ??= setImmediate(this.#beginTurn)
  }

  readonly #beginTurn = (): void => {
    this.#bytesThisTurn = 0
    ;[this.#resumed] = this.#paused
    if (this.#resumed) this.#paused.delete(this.#resumed.resume())
    this.#nextTurn = this.#paused.size > 0 ? setImmediate(this.#beginTurn) : undefined
  }
}

// There is one event loop, however many servers share it.
const LANES = [1 << 20, 1 << 22, 1 << 24, Infinity].map(mostBytes => new Lane(mostBytes))

/** Starts the stream flowing, at a pace that it shares with all others. */
export function pace (stream: Readable & { headers?: IncomingHttpHeaders }): void {
  const declaredBytes = Number(stream.headers?.['content-length'] ?? 0)
  let bytes = 0
  stream.on('data', ({ length }: Buffer) => {
    const size = Math.max(declaredBytes, bytes += length)
    if (size > FREE_BYTES) LANES.find(lane => size <= lane.mostBytes)?.count(stream, length)
  })
}
