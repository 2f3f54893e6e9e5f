// A reply as content blocks, whole or as stream events.
import type { Choice, Delta } from '../../chat/types.ts'
import { Deferred, type Lazy, namedEvent } from '../common/json-pieces.ts'
import { soleOutcome } from '../common/outcome.ts'
import { type Block, type BlockChange, Outline } from '../common/outline.ts'
import { usageOf } from '../common/usage.ts'
import type { Failure, ReplyContext, ReplyEncoder } from '../types.ts'
import { anthropicError } from './error.ts'
import type { MessagesRequest } from './request-schema.ts'
import type { ContentBlock, MessageUsage, Stop } from './response-schemas.ts'

/** Clients keep only thinking that has a signature. Ours proves nothing, and is never read. */
const SIGNATURE = 'dW5zaWduZWQ='

function stopOf ({ finishReason, stoppedBy }: Choice): Stop {
  if (finishReason === 'tool_calls') return { stop_reason: 'tool_use', stop_sequence: null }
  if (typeof stoppedBy === 'string') return { stop_reason: 'stop_sequence', stop_sequence: stoppedBy }
  return { stop_reason: finishReason === 'length' ? 'max_tokens' : 'end_turn', stop_sequence: null }
}

/** Arguments go out as the model wrote them, since parsing would round long integers. Cut short, they are empty. */
function inputOf (text: string): Lazy<Record<string, unknown>> {
  try {
    JSON.parse(text)
    return new Deferred([text])
  } catch {
    return {}
  }
}

function asksForCaching ({ messages, system, tools, cache_control: mark }: MessagesRequest): boolean {
  const hasMark = (blocks?: string | null | Array<{ cache_control?: unknown }>): boolean =>
    Array.isArray(blocks) && blocks.some(block => block.cache_control != null)
  return mark != null || hasMark(system) || hasMark(tools) || messages.some(message => hasMark(message.content))
}

export class MessagesEncoder implements ReplyEncoder {
  readonly #request: MessagesRequest
  readonly #context: ReplyContext
  readonly #outline = new Outline()
  readonly #showsThinking: boolean
  #started = false

  constructor (request: MessagesRequest, context: ReplyContext) {
    this.#request = request
    this.#context = context
    this.#showsThinking = request.thinking?.display !== 'omitted'
  }

  note ({ blocks }: Delta): BlockChange[] {
    return blocks.map(event => this.#outline.add(event))
  }

  whole (choices: Choice[]): object {
    const choice = choices[0] as Choice
    const content = this.#outline.blocks.map(block => this.#block(block, block.text, SIGNATURE))
    return Object.assign(this.#message(choices), { content }, stopOf(choice), soleOutcome(this.#request, this.#context, choice))
  }

  * step (delta: Delta): Generator<string> {
    if (!this.#started) yield * namedEvent({ type: 'message_start', message: this.#message([]) })
    this.#started = true
    for (const { closed, opened, block, text } of this.note(delta)) {
      const { index } = block
      if (closed) yield * this.#close(closed)
      if (opened) yield * namedEvent({ type: 'content_block_start', index, content_block: this.#block(block, '', '') })
      const growth = this.#growth(block, text)
      if (text && growth) yield * namedEvent({ type: 'content_block_delta', index, delta: growth })
    }
  }

  * end (choices: Choice[]): Generator<string> {
    const choice = choices[0] as Choice
    const { last } = this.#outline
    if (last) yield * this.#close(last)
    yield * namedEvent({
      type: 'message_delta',
      delta: stopOf(choice),
      usage: this.#usage(choices),
      ...soleOutcome(this.#request, this.#context, choice)
    })
    yield * namedEvent({ type: 'message_stop' })
  }

  fail (failure: Failure): string {
    return [...namedEvent(anthropicError(failure))].join('')
  }

  #message (choices: Choice[]): object {
    const { id, model } = this.#context
    const usage = this.#usage(choices)
    return { id: `msg_${id}`, type: 'message', role: 'assistant', model, content: [], stop_reason: null, stop_sequence: null, usage }
  }

  /** `input_tokens` leaves out what was read from the cache, which only callers that ask for caching expect. */
  #usage (choices: Choice[]): MessageUsage {
    const usage = usageOf(this.#context, choices)
    const cached = asksForCaching(this.#request) ? usage.prompt_tokens_details.cached_tokens : 0
    const { reasoning_tokens: thinking, latent_tokens: latent } = usage.completion_tokens_details
    return {
      input_tokens: usage.prompt_tokens - cached,
      cache_creation_input_tokens: 0,
      cache_read_input_tokens: cached,
      output_tokens: usage.completion_tokens,
      output_tokens_details: { thinking_tokens: thinking, latent_tokens: latent }
    }
  }

  #block (block: Block, text: string, signature: string): Lazy<ContentBlock> {
    if (block.type === 'call') return { type: 'tool_use', id: block.id, name: block.name, input: text ? inputOf(text) : {} }
    if (block.type === 'content') return { type: 'text', text }
    return { type: 'thinking', thinking: this.#showsThinking ? text : '', signature }
  }

  #growth ({ type }: Block, text: string): object | undefined {
    if (type === 'call') return { type: 'input_json_delta', partial_json: text }
    if (type === 'content') return { type: 'text_delta', text }
    return this.#showsThinking ? { type: 'thinking_delta', thinking: text } : undefined
  }

  * #close ({ type, index }: Block): Generator<string> {
    if (type === 'reasoning') {
      yield * namedEvent({ type: 'content_block_delta', index, delta: { type: 'signature_delta', signature: SIGNATURE } })
    }
    yield * namedEvent({ type: 'content_block_stop', index })
  }
}
