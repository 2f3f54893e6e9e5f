// From wire requests to the chat layer's inputs and options.
import type { Input, Message } from '../../chat/types.ts'
import { InputError } from '../../input-error.ts'
import { readTools } from '../common/openai-tools.ts'
import { conversation, readOptions, setOption } from '../common/options.ts'
import { type MediaLinks, readContent } from '../common/parts.ts'
import { required } from '../common/schema.ts'
import type { Job } from '../types.ts'
import type { ChatRequest, CompletionRequest, TokenizeRequest, WireMessage } from './request-schemas.ts'

function toMessage (wire: WireMessage, path: string, links: MediaLinks): Message {
  const role = wire.role === 'developer' ? 'system' : wire.role
  const mayBeEmpty = role === 'assistant' || role === 'tool'
  const content = mayBeEmpty ? (wire.content ?? wire.refusal ?? '') : required(wire.content, `${path}.content`)
  const message: Message = { role, content: readContent(content, `${path}.content`, links) }
  if (wire.tool_call_id != null) message.toolCallId = wire.tool_call_id
  if (wire.tool_calls?.length) {
    message.toolCalls = wire.tool_calls.map(({ id, function: { name, arguments: given } }) => ({
      id: id ?? undefined,
      name,
      arguments: typeof given === 'string' ? given : JSON.stringify(given ?? {})
    }))
  }
  return message
}

export function readChat (request: ChatRequest, links: MediaLinks): Job {
  if (request.top_logprobs && !request.logprobs) {
    throw new InputError('`top_logprobs` needs `logprobs: true`.', { param: 'top_logprobs' })
  }
  const options = readOptions(request)
  options.n = request.n ?? undefined
  options.topLogprobs = request.logprobs ? (request.top_logprobs ?? 0) : undefined
  const messages = request.messages.map((message, i) => toMessage(message, `messages[${i}]`, links))
  return { inputs: [conversation(request, messages, readTools(request, options))], options }
}

function rawInputs ({ prompt }: CompletionRequest): Input[] {
  if (typeof prompt === 'string') return [{ text: prompt }]
  if (prompt.every(item => typeof item === 'number')) return [{ tokens: prompt }]
  return prompt.map(item => {
    if (typeof item === 'number') throw new InputError('`prompt` mixes token ids with prompts.', { param: 'prompt' })
    return typeof item === 'string' ? { text: item } : { tokens: item }
  })
}

export function readCompletion (request: CompletionRequest): Job {
  const options = readOptions(request)
  options.n = request.n ?? undefined
  setOption(options, 'topLogprobs', 'logprobs', request.logprobs)
  return { inputs: rawInputs(request), options }
}

export function readTokenize (request: TokenizeRequest, links: MediaLinks): Job {
  const { messages } = request
  if (messages == null) return { inputs: [{ text: required(request.prompt, 'messages') }], options: {} }
  const job = readChat({ ...request, messages }, links)
  job.options.returnPictures = request.return_pictures ?? undefined
  return job
}
