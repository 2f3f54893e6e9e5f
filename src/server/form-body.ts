// Turns a multipart form into the JSON request that it stands for.
import { addAbortSignal } from 'node:stream'
import type { FastifyRequest } from 'fastify'
import type { WirePart } from '../formats/common/parts.ts'
import { TokenizeRequestSchema } from '../formats/openai/request-schemas.ts'
import { ApiError, errors } from './errors.ts'
import { decodeText, parseBody } from './json-body.ts'
import { ByteSink, readChunks } from './upload.ts'

interface FormPart {
  name: string
  isFile: boolean
  bytes: Buffer
}
type Fields = Record<string, unknown>

/** Text may take two bytes a character, and is copied once more into the prompt. */
const HEAP_BYTES_PER_TEXT_BYTE = 4
const MEDIA_FIELD = /^(image|video|file)s?(?:\[\d*\])?$/
const MEDIA_PARTS: Record<string, (url: string) => WirePart> = {
  image: url => ({ type: 'image_url', image_url: url }),
  video: url => ({ type: 'video_url', video_url: url }),
  file: url => ({ type: 'file', file: { file_data: url } })
}

async function collectParts (request: FastifyRequest): Promise<FormPart[]> {
  const parts: FormPart[] = []
  // As files, all parts stay bytes until their names say what they are. The ticket limits their size.
  const files = request.files({ isPartAFile: () => true, limits: { fileSize: Infinity } })
  for await (const { fieldname = '', filename, file } of files) {
    const sink = new ByteSink()
    for await (const chunk of addAbortSignal(request.ticket.signal, file)) sink.write(chunk)
    parts.push({ name: fieldname, isFile: Boolean(filename), bytes: sink.bytes })
  }
  return parts
}

async function readForm (request: FastifyRequest): Promise<FormPart[]> {
  const { raw, ticket } = request
  try {
    const [parts] = await Promise.all([collectParts(request), readChunks(raw, ticket, ticket.signal, () => {})])
    return parts
  } catch (error) {
    raw.unpipe().resume()
    throw error instanceof ApiError ? error : errors.invalidForm((error as Error).message)
  }
}

const isObject = (value: unknown): value is Fields =>
  typeof value === 'object' && value !== null && !Array.isArray(value)

/** `-F max_tokens=64` is a number, and `-F stop=64` a string. */
async function fieldValue (name: string, bytes: Buffer, what: string, request: FastifyRequest): Promise<unknown> {
  const { type = [] } = (TokenizeRequestSchema.properties as Record<string, { type?: string[] }>)[name] ?? {}
  const text = decodeText(bytes, what)
  const mayBeJson = !type.includes('string') ||
    (type.includes('array') && /^\s*\[/.test(text)) || (type.includes('object') && /^\s*\{/.test(text))
  if (!mayBeJson) return text
  return await parseBody(bytes, what, request).catch(error => {
    if (error instanceof ApiError && error.code === 'invalid_json') return text
    throw error
  })
}

/** Files go before the last question. A request too broken to take them is left for the schema to explain. */
function withMedia (messages: unknown, media: WirePart[]): unknown {
  if (!Array.isArray(messages) || media.length === 0) return messages
  const last = messages.findLastIndex(message => isObject(message) && message.role === 'user')
  if (last < 0) return [...messages, { role: 'user', content: media }]
  const content: unknown = messages[last].content ?? []
  const question = typeof content === 'string' ? { type: 'text', text: content } : content
  return messages.with(last, { ...messages[last], content: [media, question].flat() })
}

export async function formRequest (sender: FastifyRequest): Promise<Fields> {
  const { exchange: { attachments }, ticket: { limits: { maxTextBytes } } } = sender
  const media: WirePart[] = []
  const fields = new Map<string, unknown>()
  let textBytes = 0
  for (const { name, isFile, bytes } of await readForm(sender)) {
    const what = `The \`${name}\` field`
    const mediaPart = MEDIA_PARTS[MEDIA_FIELD.exec(name)?.[1] ?? '']
    if (mediaPart) {
      // A browser sends an empty part for a file input that was left alone.
      if (isFile || bytes.length > 0) media.push(mediaPart(attachments.addFile(bytes)))
    } else if (fields.has(name)) {
      throw errors.invalidForm(`it has more than one \`${name}\``, name)
    } else if (name === 'request') {
      fields.set(name, await parseBody(bytes, what, sender))
    } else if (isFile && name !== 'prompt') {
      throw errors.invalidForm(`it has a file named \`${name}\`, but files go in \`image\`, \`video\` or \`file\``, name)
    } else {
      if ((textBytes += bytes.length) > maxTextBytes) throw errors.textTooLarge(maxTextBytes)
      sender.ticket.reserveHeap(bytes.length * HEAP_BYTES_PER_TEXT_BYTE)
      fields.set(name, await fieldValue(name, bytes, what, sender))
    }
  }

  const { request = {}, prompt, ...others } = Object.fromEntries(fields)
  if (!isObject(request)) throw errors.invalidForm('`request` must be a JSON object', 'request')
  const body = { ...request, ...others }
  if (prompt !== undefined) body.messages = [body.messages ?? [], { role: 'user', content: prompt }].flat()
  if (body.messages === undefined) {
    throw errors.invalidForm('it needs a `prompt`, or a `request` with messages', 'prompt')
  }
  return { ...body, messages: withMedia(body.messages, media) }
}
