// The shape of a Responses request, and its reading.
import { type Static, Type } from 'typebox'
import type { ContentPart, Message, ToolCall } from '../../chat/types.ts'
import { InputError } from '../../input-error.ts'
import { conversationFields, ResponseFormatSchema } from '../common/fields.ts'
import { readTools, toolFields } from '../common/openai-tools.ts'
import { conversation, readOptions, setOption, setResponseFormat } from '../common/options.ts'
import { MAX_MESSAGES, type MediaLinks, PartSchema, readContent } from '../common/parts.ts'
import { noEffect, oneOf, optional, required, stringOr, unsupportedType } from '../common/schema.ts'
import type { Job } from '../types.ts'

export const REASONING_ID_PREFIX = 'rs_'

const ItemSchema = Type.Object({
  type: optional(Type.String(), '`message`, `function_call`, `function_call_output` or `reasoning`.'),
  id: optional(Type.String()),
  role: optional(oneOf('system', 'developer', 'user', 'assistant')),
  content: optional(stringOr(Type.Array(PartSchema))),
  call_id: optional(Type.String()),
  name: optional(Type.String()),
  arguments: optional(Type.String()),
  output: optional(stringOr(Type.Array(PartSchema))),
  ...noEffect('status', 'phase', 'summary', 'encrypted_content', 'parsed_arguments')
})

export const ResponsesRequestSchema = Type.Object({
  input: stringOr(Type.Array(ItemSchema, { minItems: 1, maxItems: MAX_MESSAGES })),
  instructions: optional(Type.String(), 'A system message.'),
  ...conversationFields,
  ...toolFields,
  max_output_tokens: optional(Type.Integer(), 'Wins over `max_tokens`.'),
  text: optional(Type.Object({ format: optional(ResponseFormatSchema), ...noEffect('verbosity') })),
  include: optional(Type.Array(Type.String()), 'Only `message.output_text.logprobs` has an effect.'),
  top_logprobs: optional(Type.Integer()),
  ...noEffect('truncation', 'max_tool_calls')
})

export type ResponsesRequest = Static<typeof ResponsesRequestSchema>
type Item = Static<typeof ItemSchema>

/** The text and calls of one turn come as several items, where a template wants one message. */
interface Turn extends Message {
  content: ContentPart[]
  toolCalls?: ToolCall[]
}

function assistantTurn (messages: Message[]): Turn {
  if (messages.at(-1)?.role !== 'assistant') messages.push({ role: 'assistant', content: [] })
  return messages.at(-1) as Turn
}

function addMessage (messages: Message[], item: Item, path: string, links: MediaLinks): void {
  const role = required(item.role, `${path}.role`)
  const given = role === 'assistant' ? (item.content ?? []) : required(item.content, `${path}.content`)
  const content = readContent(given, `${path}.content`, links)
  if (role !== 'assistant') {
    messages.push({ role: role === 'developer' ? 'system' : role, content })
    return
  }
  const turn = assistantTurn(messages)
  if (typeof content === 'string') turn.content.push({ type: 'text', text: content })
  else for (const part of content) turn.content.push(part)
}

function addItem (messages: Message[], item: Item, path: string, links: MediaLinks): void {
  const type = item.type ?? (item.role == null && item.id != null ? 'item_reference' : 'message')
  const id = item.call_id ?? undefined
  // As in every format, reasoning that is sent back stays out of the prompt.
  if (type === 'reasoning' || (type === 'item_reference' && item.id?.startsWith(REASONING_ID_PREFIX))) return
  if (type === 'message') {
    addMessage(messages, item, path, links)
  } else if (type === 'function_call') {
    const turn = assistantTurn(messages)
    turn.toolCalls ??= []
    turn.toolCalls.push({ id, name: required(item.name, `${path}.name`), arguments: item.arguments ?? '{}' })
  } else if (type === 'function_call_output') {
    messages.push({ role: 'tool', toolCallId: id, content: readContent(item.output ?? '', `${path}.output`, links) })
  } else if (type === 'item_reference') {
    throw new InputError(
      `\`${path}\` refers to an earlier item, but nothing is stored. Send the item itself, as clients do with \`store: false\`.`,
      { param: path, code: 'unsupported_parameter' }
    )
  } else {
    throw unsupportedType(path, type, '"message", "function_call" or "function_call_output"')
  }
}

export function readResponses (request: ResponsesRequest, links: MediaLinks): Job {
  const { input, instructions } = request
  const options = readOptions(request)
  options.names.messages = 'input'
  setOption(options, 'maxTokens', 'max_output_tokens', request.max_output_tokens)
  setResponseFormat(options, 'text.format', request.text?.format)
  if (request.top_logprobs || request.include?.includes('message.output_text.logprobs')) {
    options.topLogprobs = request.top_logprobs ?? 0
  }
  const messages: Message[] = instructions ? [{ role: 'system', content: instructions }] : []
  if (typeof input === 'string') messages.push({ role: 'user', content: input })
  else input.forEach((item, i) => addItem(messages, item, `input[${i}]`, links))
  return { inputs: [conversation(request, messages, readTools(request, options))], options }
}
