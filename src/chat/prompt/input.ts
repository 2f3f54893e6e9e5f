// The one place where a request's input is checked.
import { refuse } from '../../input-error.ts'
import type { MediaInput } from '../../media/types.ts'
import { checkKeys, type Fields, isRecord } from '../fields.ts'
import { checkPixelBounds } from '../options.ts'
import { type Conversation, type Input, type MediaPart, type Message, ROLES, type Tool } from '../types.ts'

/** Messages, their parts and their calls together. */
export const MAX_MESSAGE_PARTS = 4096
const MAX_TOOLS = 512
const MAX_NAME_LENGTH = 256
const FORMS = "{ messages: [{ role: 'user', content: 'Hello' }] }, or { text } or { tokens } for a raw prompt"

const CONVERSATION: Record<keyof Conversation, true> = {
  messages: true, tools: true, defaultSystemPrompt: true, addGenerationPrompt: true, continueFinalMessage: true, templateVariables: true
}

export type CheckedInput =
  | { conversation: Conversation, media: MediaInput[] }
  | { conversation?: undefined, raw: string | number[] }

const isBytes = (data: unknown): boolean => data instanceof Uint8Array

function checkMedia (part: MediaPart, place: string): MediaInput {
  const isFile = ['image', 'video', 'file'].includes(part?.type) && isBytes((part as { data: unknown }).data)
  if (!isFile && !(part?.type === 'frames' && Array.isArray(part.frames) && part.frames.every(isBytes))) {
    refuse(place, "must be text, or the bytes of an image, a video, its frames or a file, as in { type: 'image', data }")
  }
  const source = part.source ?? place
  const { minPixels, maxPixels } = checkPixelBounds(part, `${source}.min_pixels`, `${source}.max_pixels`)
  return part.type === 'frames'
    ? { type: part.type, frames: part.frames, minPixels, maxPixels, source }
    : { type: part.type, data: part.data, minPixels, maxPixels, source }
}

/** Returns the message's pictures and other files, in order. */
function checkMessage (message: Message, place: string, rolesWithImages: ReadonlySet<string>): MediaInput[] {
  if (!ROLES.includes(message?.role)) refuse(`${place}.role`, `must be one of ${ROLES.join(', ')}`)
  const { role, content, toolCalls = [] } = message
  const isCall = (call: unknown): boolean => isRecord(call) && typeof call.name === 'string' && typeof call.arguments === 'string'
  if (!Array.isArray(toolCalls) || !toolCalls.every(isCall) || (toolCalls.length > 0 && role !== 'assistant')) {
    refuse(`${place}.tool_calls`, "must be an assistant's list of calls, each with a name, and arguments as JSON text")
  }
  if (typeof content === 'string') return []
  if (!Array.isArray(content)) refuse(`${place}.content`, 'must be a string or a list of parts')
  return content.flatMap((part, index) => {
    if (part?.type === 'text' && typeof part.text === 'string') return []
    const media = checkMedia(part, `${place}.content[${index}]`)
    return rolesWithImages.has(role) ? media : refuse(media.source, `is an image or other file, which ${role} messages cannot have`)
  })
}

function checkTools (tools: readonly Tool[] | undefined, fields: Fields): void {
  const names = new Set<string>()
  fields.list('tools', tools, MAX_TOOLS, 'functions').forEach((tool, index) => {
    const place = `${fields.name('tools')}[${index}]`
    if (typeof tool?.name !== 'string' || tool.name === '' || tool.name.length > MAX_NAME_LENGTH || !tool.name.isWellFormed()) {
      refuse(place, `must have a name of 1 to ${MAX_NAME_LENGTH} characters`)
    }
    if (names.size === names.add(tool.name).size) refuse(place, 'has the same name as an earlier function')
    if (tool.parameters !== undefined && !isRecord(tool.parameters)) refuse(place, 'must have a JSON Schema as its parameters')
  })
}

function checkConversation (conversation: Conversation, fields: Fields, rolesWithImages: ReadonlySet<string>): MediaInput[] {
  checkKeys('the input', conversation, CONVERSATION)
  const { messages, templateVariables } = conversation
  const count = (list: unknown): number => (Array.isArray(list) ? list.length : 0)
  const parts = count(messages) === 0 ? 0 : messages.reduce((sum, one) => sum + Math.max(1, count(one?.content)) + count(one?.toolCalls), 0)
  if (parts === 0 || parts > MAX_MESSAGE_PARTS) fields.refuse('messages', `must have 1 to ${MAX_MESSAGE_PARTS} content parts in all, not ${parts}`)
  checkTools(conversation.tools, fields)
  fields.flag('defaultSystemPrompt', conversation.defaultSystemPrompt)
  if (templateVariables != null && !isRecord(templateVariables)) fields.refuse('templateVariables', 'must be an object')
  const media = messages.flatMap((message, index) => checkMessage(message, `${fields.name('messages')}[${index}]`, rolesWithImages))
  const opensTurn = fields.flag('addGenerationPrompt', conversation.addGenerationPrompt)
  if (fields.flag('continueFinalMessage', conversation.continueFinalMessage) === true) {
    if (opensTurn === true) fields.refuse('continueFinalMessage', `and ${fields.name('addGenerationPrompt')} cannot both be true`)
    const { content, toolCalls = [] } = messages.at(-1) as Message
    if (toolCalls.length > 0 || (typeof content !== 'string' && content.at(-1)?.type !== 'text')) {
      fields.refuse('continueFinalMessage', 'needs a last message that ends with text')
    }
  }
  return media
}

export function checkInput (input: Input, fields: Fields, vocabulary: number, rolesWithImages: ReadonlySet<string>): CheckedInput {
  if (!isRecord(input as unknown)) refuse('input', `must be ${FORMS}`)
  if ('messages' in input) return { conversation: input, media: checkConversation(input, fields, rolesWithImages) }
  if ('text' in input && typeof input.text === 'string') {
    checkKeys('the input', input, { text: true })
    return { raw: input.text.toWellFormed() }
  }
  if (!('tokens' in input) || !(Array.isArray(input.tokens) || ArrayBuffer.isView(input.tokens))) refuse('input', `must be ${FORMS}`)
  checkKeys('the input', input, { tokens: true })
  for (const token of input.tokens) fields.token('prompt', token, vocabulary)
  return { raw: Array.from(input.tokens) }
}
