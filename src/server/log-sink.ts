import type { Writable } from 'node:stream'

const MOST_BUFFERED = 1 << 20

/** Writes log lines without ever waiting for their reader. Those that cannot be written are dropped and counted. */
export class LogSink {
  dropped = 0
  readonly #output: Writable

  constructor (output: Writable & { _handle?: { setBlocking?: (blocking: boolean) => void } }) {
    this.#output = output.on('error', () => {})
    // Node blocks on a terminal, which Ctrl-S or a hung ssh session stops for good. It has no public switch for that.
    output._handle?.setBlocking?.(false)
  }

  write (line: string): void {
    if (this.#output.writableLength > MOST_BUFFERED) this.dropped++
    // As a string, each waiting line would be dozens of objects for the collector to trace.
    else this.#output.write(Buffer.from(line), this.#countFailure)
  }

  readonly #countFailure = (error?: Error | null): void => {
    if (error) this.dropped++
  }
}
