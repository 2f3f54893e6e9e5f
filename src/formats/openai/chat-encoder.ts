import type { BlockEvent, Choice, Delta, ToolCall } from '../../chat/types.ts'
import { BATCH, deferredList, type Lazy } from '../common/json-pieces.ts'
import { wireLogprob } from '../common/logprobs.ts'
import type { ReplyContext } from '../types.ts'
import { ChoicesEncoder } from './choices-encoder.ts'
import type { ChatRequest } from './request-schemas.ts'
import type { ChatChoice, WireToolCall } from './response-schemas.ts'

interface CallDelta {
  index: number
  function: { arguments: string }
}

function wireCall ({ id, name, arguments: text }: Required<ToolCall>): WireToolCall {
  return { id, type: 'function', function: { name, arguments: text } }
}

/** One entry for each call that the step touched. */
function callDeltas (blocks: readonly BlockEvent[]): CallDelta[] | undefined {
  const calls: CallDelta[] = []
  for (const block of blocks) {
    if (block.type === 'call') calls.push({ index: block.index, ...wireCall({ ...block, arguments: '' }) })
    if (block.type !== 'arguments') continue
    const last = calls.at(-1)
    if (last?.index === block.index) last.function.arguments += block.text
    else calls.push({ index: block.index, function: { arguments: block.text } })
  }
  return calls.length > 0 ? calls : undefined
}

export class ChatEncoder extends ChoicesEncoder {
  constructor (request: ChatRequest, context: ReplyContext) {
    super(request, context, { idPrefix: 'chatcmpl', whole: 'chat.completion', chunk: 'chat.completion.chunk' })
  }

  protected body (choice: Choice): Lazy<ChatChoice> {
    const { content, reasoning, toolCalls } = choice
    const logprobs = choice.logprobTable
    return {
      message: {
        role: 'assistant',
        content: toolCalls && content === '' ? null : content,
        refusal: null,
        reasoning_content: reasoning,
        tool_calls: toolCalls?.map(wireCall)
      },
      logprobs: logprobs ? { content: deferredList(logprobs, BATCH.logprobs, wireLogprob), refusal: null } : null
    }
  }

  protected opening (): object {
    return { delta: { role: 'assistant', content: '' }, logprobs: null }
  }

  protected progress ({ content, reasoning, blocks, logprob }: Delta): object {
    return {
      delta: { content: content || undefined, reasoning_content: reasoning || undefined, tool_calls: callDeltas(blocks) },
      logprobs: logprob ? { content: [wireLogprob(logprob)], refusal: null } : null
    }
  }

  protected closing (): object {
    return { delta: {}, logprobs: null }
  }
}
