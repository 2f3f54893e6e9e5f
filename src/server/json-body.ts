// A request is mostly base64. Lifting it out before parsing saves two copies of it as strings, and leaves so
// little for JSON.parse that no body can hold up the event loop for long.
import { isInline } from '../formats/common/data-url.ts'
import type { Ticket } from './admission.ts'
import type { Attachments } from './attachments.ts'
import { errors } from './errors.ts'
import { JsonOutline } from './json-outline.ts'
import { takeTurn } from './turns.ts'

/** Where the formats carry files. A string anywhere else, as in a tool's arguments, is the user's text. */
const FILE_PATHS = [
  /^(messages\.content(\.content)?|input\.(content|output))\.((image|video)_url(\.url)?|video|(file\.)?file_data|file_url)$/,
  /^messages\.content(\.content)?(\.source\.content)?\.source\.(data|url)$/
]
const STEP_BYTES = 1 << 19
/** The heap that parsing takes. Text may take two bytes a character, and is copied once more into the prompt. */
const HEAP_BYTES = { text: 4, item: 128, value: 16 }

const utf8 = new TextDecoder('utf-8', { fatal: true })

interface Sender {
  ticket: Ticket
  exchange: { attachments: Attachments }
}

export function decodeText (bytes: Uint8Array, what: string): string {
  try {
    return utf8.decode(bytes)
  } catch {
    throw errors.invalidEncoding(what)
  }
}

function parse (text: string, what: string): unknown {
  try {
    return JSON.parse(text)
  } catch (error) {
    throw errors.invalidJson(what, (error as Error).message)
  }
}

/** Parses a client's JSON within the limits, and charges its ticket. Inline files become attachments. */
export async function parseBody (json: Buffer, what: string, { ticket, exchange }: Sender): Promise<unknown> {
  const { signal, limits: { maxTextBytes } } = ticket
  const pieces: Buffer[] = []
  let keptFrom = 0
  let restoredBytes = 0

  /** For a string that looked like a file and is text after all. */
  function restore (inside: Buffer): string {
    if (outline.textBytes + (restoredBytes += inside.length) > maxTextBytes) throw errors.textTooLarge(maxTextBytes)
    ticket.reserveHeap(inside.length * HEAP_BYTES.text)
    return parse(`"${decodeText(inside, what)}"`, what) as string
  }

  const outline = new JsonOutline(json, maxTextBytes, (path, start, end) => {
    const inside = json.subarray(start, end)
    if (!FILE_PATHS.some(pattern => pattern.test(path)) || !isInline(inside)) return false
    pieces.push(json.subarray(keptFrom, start), Buffer.from(exchange.attachments.addInlineUrl(inside, restore)))
    keptFrom = end
    return true
  })
  // Most bodies are a few words and a picture, and are read in the first step without a wait.
  for (let work = STEP_BYTES / 32; outline.step(work); work = STEP_BYTES) await takeTurn(json.length, signal)

  const { textBytes, items, values } = outline
  ticket.reserveHeap(textBytes * HEAP_BYTES.text + items * HEAP_BYTES.item + values * HEAP_BYTES.value)
  // Decoding, parsing and the route's own first steps can each take most of a turn.
  await takeTurn(textBytes, signal)
  const text = decodeText(keptFrom === 0 ? json : Buffer.concat([...pieces, json.subarray(keptFrom)]), what)
  await takeTurn(textBytes, signal)
  const value = parse(text, what)
  await takeTurn(textBytes, signal)
  return value
}
