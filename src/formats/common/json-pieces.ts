// Writes JSON a piece at a time, since a reply with log-probabilities or vectors can take hundreds of megabytes.

/** Roughly the most characters that are made in one go. */
const PIECE_LENGTH = 32768
/** Taken for a number, or for a key with its punctuation. */
const SCALAR_LENGTH = 16
/** A multiple of three, so that only the last slice is padded. */
const BASE64_SLICE_BYTES = PIECE_LENGTH / 4 * 3

/** A value of type T, whose JSON is made only while it is being written. It can be written once. */
export class Deferred<T> {
  declare readonly value?: T
  readonly pieces: Iterable<string>

  constructor (pieces: Iterable<string>) {
    this.pieces = pieces
  }
}

/** T, with any of its lists and strings perhaps deferred. */
export type Lazy<T> = T extends Array<infer Item>
  ? Array<Lazy<Item>> | Deferred<T>
  : T extends object ? { [Key in keyof T]: Lazy<T[Key]> } | Deferred<T> : T extends string ? T | Deferred<T> : T

/** What is left of `room` after the value's JSON, roughly. Stops looking once that is negative. */
function roomAfter (value: unknown, room: number): number {
  if (typeof value === 'string') return room - SCALAR_LENGTH - value.length
  if (value instanceof Deferred) return -1
  room -= SCALAR_LENGTH
  if (typeof value !== 'object' || value === null) return room
  for (const item of Array.isArray(value) ? value : Object.values(value)) {
    if ((room = roomAfter(item, room)) < 0) break
  }
  return room
}

function * stringPieces (text: string): Generator<string> {
  yield '"'
  for (let start = 0, end; start < text.length; start = end) {
    end = start + PIECE_LENGTH
    if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end++
    yield JSON.stringify(text.slice(start, end)).slice(1, -1)
  }
  yield '"'
}

/** Joined, the pieces are what JSON.stringify would give. A small value is one piece. */
export function * jsonPieces (value: unknown): Generator<string> {
  if (roomAfter(value, PIECE_LENGTH) >= 0) {
    yield JSON.stringify(value)
  } else if (value instanceof Deferred) {
    yield * value.pieces
  } else if (typeof value === 'string') {
    yield * stringPieces(value)
  } else if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) {
      yield index === 0 ? '[' : ','
      yield * jsonPieces(item)
    }
    yield ']'
  } else {
    let separator = ''
    yield '{'
    for (const [key, item] of Object.entries(value as object)) {
      if (item === undefined) continue
      yield `${separator}${JSON.stringify(key)}:`
      yield * jsonPieces(item)
      separator = ','
    }
    yield '}'
  }
}

/** How many items of a kind make about one piece. */
export const BATCH = { numbers: 4096, logprobs: 16 }

function * listPieces<From> (items: Iterable<From>, batchSize: number, convert: (item: From) => unknown): Generator<string> {
  let batch: unknown[] = []
  let seen = 0
  let separator = ''
  const take = (): string => {
    if (batch.length === 0) return ''
    const text = separator + JSON.stringify(batch).slice(1, -1)
    separator = ','
    batch = []
    return text
  }
  yield '['
  for (const item of items) {
    const converted = convert(item)
    if (converted !== undefined) batch.push(converted)
    if (++seen % batchSize === 0) yield take()
  }
  yield `${take()}]`
}

/** A list of small items. Those that `convert` turns to undefined are left out. */
export function deferredList<From, To> (
  items: Iterable<From>, batchSize: number, convert: (item: From) => To | undefined
): Deferred<To[]> {
  return new Deferred(listPieces(items, batchSize, convert))
}

export const deferredNumbers = (numbers: Iterable<number>): Deferred<number[]> =>
  deferredList(numbers, BATCH.numbers, number => number)

function * base64Pieces (bytes: Buffer): Generator<string> {
  for (let start = 0; start < bytes.length; start += BASE64_SLICE_BYTES) {
    yield bytes.toString('base64', start, start + BASE64_SLICE_BYTES)
  }
}

export function deferredBase64 ({ buffer, byteOffset, byteLength }: ArrayBufferView, prefix = ''): Deferred<string> {
  return new Deferred(chain([`"${prefix}`], base64Pieces(Buffer.from(buffer, byteOffset, byteLength)), ['"']))
}

export function * chain<T> (...lists: Array<Iterable<T>>): Generator<T> {
  for (const list of lists) yield * list
}

/** A server-sent event that is named after its data's `type`. */
export function namedEvent<Data extends { type: string }> (data: Data): Iterable<string> {
  return chain([`event: ${data.type}\ndata: `], jsonPieces(data), ['\n\n'])
}
