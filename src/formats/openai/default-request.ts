// The operator's --default-request, which is written as a chat request.
import type { Model } from '../../chat/types.ts'
import { MediaLinks, type MediaStore } from '../common/parts.ts'
import { ignoredFields } from '../common/unknown-fields.ts'
import { type ChatRequest, ChatRequestSchema } from './request-schemas.ts'
import { readChat } from './requests.ts'

type Fields = Record<string, unknown>

const CALLERS_OWN = ['messages', 'stream', 'model']
const NO_MEDIA: MediaStore = { load: () => Promise.reject(new Error('The trial has no media')), text: value => value }

/** Tries the defaults on the model, so that a fault stops the server's start and not every request. */
export async function checkDefaultRequest (defaults: Fields, model: Model): Promise<void> {
  const { Errors } = await import('typebox/value')
  const request = { ...defaults, messages: [{ role: 'user', content: '?' }] }
  const trial = new AbortController()
  try {
    const [fault] = Errors(ChatRequestSchema, request)
    if (fault) throw new Error(`\`${fault.instancePath.slice(1).replaceAll('/', '.')}\` ${fault.message}.`)
    const [unknown] = [...CALLERS_OWN.filter(name => name in defaults), ...ignoredFields(ChatRequestSchema, request)]
    if (unknown !== undefined) throw new Error(`\`${unknown}\` is not a field that can have a default.`)
    const { inputs, options } = readChat(request as ChatRequest, new MediaLinks(NO_MEDIA))
    await Promise.all(inputs.map(input => model.generate(input, { ...options, signal: trial.signal })))
  } catch (error) {
    throw new Error(`--default-request: ${(error as Error).message}`)
  } finally {
    trial.abort()
  }
}
