// OpenAI's batch input: a JSON object on each line, with custom_id, method, url and body.
import { InputError } from '../../input-error.ts'
import { linesOf } from '../input/lines.ts'
import { ROUTES, type Item, type ItemRequest, type Source } from './item.ts'

const utf8 = new TextDecoder('utf-8', { fatal: true })

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value)
const isBlank = (bytes: Buffer): boolean => bytes.length < 1024 && bytes.toString().trim() === ''

/** A file in which no line is a request is some other kind of file, and is refused whole. */
export async function requestFileSource (path: string): Promise<Source> {
  let count = 0
  let hasRequest = false
  let firstFault: string | undefined
  for await (const { number, bytes } of linesOf(path)) {
    if (isBlank(bytes)) continue
    count++
    if (hasRequest) continue
    const { fault } = parse(bytes)
    if (fault === undefined) hasRequest = true
    else firstFault ??= `: line ${number} ${fault}`
  }
  if (hasRequest) return { count, items: itemsIn(path) }
  throw new InputError(`${path} holds no requests${firstFault ?? ''}. Give a folder with --prompt, or a file with ` +
    'one request on each line, as {"custom_id": "a", "url": "/v1/chat/completions", "body": {"messages": [...]}}')
}

async function * itemsIn (path: string): AsyncGenerator<Item> {
  for await (const { number, bytes } of linesOf(path)) {
    if (isBlank(bytes)) continue
    const { id, fault, request } = parse(bytes)
    const place = `line ${number}`
    yield { id, place, bytes: bytes.length, request: async () => request ?? Promise.reject(new InputError(`${place} ${fault}`)) }
  }
}

function parse (bytes: Buffer): { id: Item['id'], fault?: string, request?: ItemRequest } {
  let line: unknown
  try {
    line = JSON.parse(utf8.decode(bytes).trim())
  } catch (error) {
    return { id: null, fault: error instanceof SyntaxError ? `is not valid JSON (${error.message})` : 'is not UTF-8 text' }
  }
  if (!isObject(line)) return { id: null, fault: 'is not a JSON object' }
  const { custom_id: name, method = 'POST', url = '/v1/chat/completions', body } = line
  if (typeof name !== 'string' && !Number.isSafeInteger(name)) return { id: null, fault: 'has no "custom_id" string' }
  const id = name as string | number
  // Azure's files leave out the /v1.
  const route = ROUTES.find((known) => url === `/v1/${known}` || url === `/${known}`)
  if (route === undefined) return { id, fault: `has a "url" that is none of ${ROUTES.map((known) => `/v1/${known}`).join(', ')}` }
  if (String(method).toUpperCase() !== 'POST') return { id, fault: 'has a "method" other than POST' }
  if (!isObject(body)) return { id, fault: 'has no "body" object' }
  return { id, request: { route, body, get content () { return Buffer.from(JSON.stringify([route, body])) } } }
}
