// Sends a reply that is made a piece at a time: no faster than the client reads, and without holding the event loop.
import { once } from 'node:events'
import type { OutgoingHttpHeaders } from 'node:http'
import type { FastifyReply } from 'fastify'
import { jsonPieces } from '../formats/common/json-pieces.ts'
import { fail } from './send-error.ts'
import { takeTurn } from './turns.ts'

const JSON_HEADERS = { 'content-type': 'application/json; charset=utf-8' }
export const EVENT_HEADERS = {
  'content-type': 'text/event-stream; charset=utf-8',
  'cache-control': 'no-cache',
  'x-accel-buffering': 'no'
}

const WRITE_LENGTH = 65536
/** How long a large reply works before it lets others run. */
const TURN_MILLISECONDS = 4

export class ReplyWriter {
  readonly #reply: FastifyReply
  readonly #headers: OutgoingHttpHeaders
  readonly #signal: AbortSignal
  /** Made, and not yet sent. A string built with `+=` would wait in a slow reader's socket as hundreds of objects. */
  #unsent: string[] = []
  #unsentLength = 0
  #sentLength = 0
  /** Undefined until the headers are out. They wait for the first write, so that an earlier failure keeps its status. */
  #endsInEvent: boolean | undefined
  /** Settles when the write that has had to wait is done. */
  #busy: Promise<void> | undefined

  constructor (reply: FastifyReply, headers: OutgoingHttpHeaders) {
    this.#reply = reply
    this.#headers = headers
    this.#signal = reply.request.ticket.signal
  }

  get started (): boolean {
    return this.#endsInEvent !== undefined
  }

  /** Sends the pieces with nothing between them. Gives a promise only if it has to wait. */
  write (pieces: Iterable<string>): Promise<void> | undefined {
    if (this.#busy) return this.#busy.then(() => this.write(pieces))
    const source = pieces[Symbol.iterator]()
    const deadline = performance.now() + TURN_MILLISECONDS
    const isDone = this.#fill(source, deadline)
    if (this.#flush() && isDone) return undefined
    return (this.#busy = this.#writeAll(source, deadline).finally(() => { this.#busy = undefined }))
  }

  /** As `write`, for the last pieces. A reply that is small in all goes out the ordinary way, with its length. */
  async end (pieces: Iterable<string>): Promise<void> {
    const source = pieces[Symbol.iterator]()
    const deadline = performance.now() + TURN_MILLISECONDS
    if (!this.#fill(source, deadline)) await this.#writeRest(source, deadline)
    if (this.started) this.#reply.raw.end(this.#take())
    else this.#reply.headers(this.#headers).send(this.#take())
  }

  /** Ends a started reply that has failed. Inside an event or a JSON body, only a broken connection can say so. */
  abort (event?: string): void {
    if (this.#endsInEvent && event !== undefined) this.#reply.raw.end(event)
    else this.#reply.raw.destroy()
  }

  /** Returns whether the source has run out. */
  #fill (source: Iterator<string>, deadline: number): boolean {
    for (let count = 1; this.#unsentLength < WRITE_LENGTH; count++) {
      const next = source.next()
      if (next.done) return true
      this.#unsent.push(next.value)
      this.#unsentLength += next.value.length
      if (count % 16 === 0 && performance.now() > deadline) break
    }
    return false
  }

  #take (): string {
    const text = this.#unsent.join('')
    this.#unsent = []
    this.#unsentLength = 0
    return text
  }

  /** Returns whether the client is keeping up. */
  #flush (): boolean {
    this.#signal.throwIfAborted()
    const { raw } = this.#reply
    const text = this.#take()
    if (text === '') return true
    if (!this.started) raw.writeHead(200, this.#reply.headers(this.#headers).hijack().getHeaders() as OutgoingHttpHeaders)
    this.#endsInEvent = text.endsWith('\n\n')
    this.#sentLength += text.length
    return raw.write(text)
  }

  async #writeAll (source: Iterator<string>, deadline: number): Promise<void> {
    await this.#writeRest(source, deadline)
    if (!this.#flush()) await once(this.#reply.raw, 'drain', { signal: this.#signal })
  }

  /** Leaves the last, short piece unsent. */
  async #writeRest (source: Iterator<string>, deadline: number): Promise<void> {
    const { raw } = this.#reply
    for (let isDone = false; ;) {
      if (this.#unsentLength >= WRITE_LENGTH) this.#flush()
      if (raw.writableNeedDrain) await once(raw, 'drain', { signal: this.#signal })
      if (isDone) return
      if (performance.now() > deadline) {
        await takeTurn(this.#sentLength + WRITE_LENGTH, this.#signal)
        deadline = performance.now() + TURN_MILLISECONDS
      }
      isDone = this.#fill(source, deadline)
    }
  }
}

export async function sendJson (reply: FastifyReply, body: object): Promise<void> {
  const writer = new ReplyWriter(reply, JSON_HEADERS)
  try {
    await writer.end(jsonPieces(body))
  } catch (error) {
    if (!writer.started) throw error
    fail(reply.request, error)
    writer.abort()
  }
}
