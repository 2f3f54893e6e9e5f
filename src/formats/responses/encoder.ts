// A reply as output items, whole or as stream events.
import type { Choice, Delta, LogprobEntry } from '../../chat/types.ts'
import { BATCH, deferredList, type Lazy, namedEvent } from '../common/json-pieces.ts'
import { type WireLogprob, wireLogprob } from '../common/logprobs.ts'
import { openAiError } from '../common/openai-error.ts'
import { soleOutcome } from '../common/outcome.ts'
import { type Block, type BlockChange, Outline } from '../common/outline.ts'
import { usageOf } from '../common/usage.ts'
import type { Failure, ReplyContext, ReplyEncoder } from '../types.ts'
import { envelope, responseUsage } from './envelope.ts'
import { REASONING_ID_PREFIX, type ResponsesRequest } from './request.ts'
import type { OutputItem, Status } from './response-schema.ts'

const ID_PREFIXES = { reasoning: REASONING_ID_PREFIX, content: 'msg_', call: 'fc_' }

/** How each kind of text lies in its item, and what its events are called. */
const TEXT_KINDS = {
  content: { partEvent: 'content_part', textEvent: 'output_text', place: { content_index: 0 } },
  reasoning: { partEvent: 'content_part', textEvent: 'reasoning_text', place: { content_index: 0 } },
  summary: { partEvent: 'reasoning_summary_part', textEvent: 'reasoning_summary_text', place: { summary_index: 0 } }
}

type Logprobs = Lazy<WireLogprob[]>

function * take<T> (source: Iterator<T>, count: number): Generator<T> {
  while (count-- > 0) yield source.next().value
}

const statusOf = (choice: Choice): Status => (choice.finishReason === 'length' ? 'incomplete' : 'completed')

export class ResponsesEncoder implements ReplyEncoder {
  readonly #request: ResponsesRequest
  readonly #context: ReplyContext
  readonly #outline = new Outline()
  /** Some clients read only summaries, and those are the ones that ask for them. */
  readonly #reasoningKind: 'reasoning' | 'summary'
  /** For each block, the entries of the choice's log-probabilities that came while it was the last. */
  readonly #logprobRanges: Array<{ from: number, to: number }> = []
  #logprobCount = 0
  #sequence = 0

  constructor (request: ResponsesRequest, context: ReplyContext) {
    this.#request = request
    this.#context = context
    this.#reasoningKind = request.reasoning?.summary == null ? 'reasoning' : 'summary'
  }

  note ({ blocks, logprob }: Delta): BlockChange[] {
    const changes = blocks.map(event => this.#outline.add(event))
    const { last } = this.#outline
    if (logprob === undefined) return changes
    const position = this.#logprobCount++
    if (last) (this.#logprobRanges[last.index] ??= { from: position, to: position }).to++
    return changes
  }

  whole (choices: Choice[]): object {
    const choice = choices[0] as Choice
    const status = statusOf(choice)
    const logprobsFor = this.#logprobReader(choice)
    const { blocks, last } = this.#outline
    return Object.assign(envelope(this.#request, this.#context), {
      status,
      incomplete_details: status === 'incomplete' ? { reason: 'max_output_tokens' } : null,
      output: blocks.map(block => this.#item(block, block === last ? status : 'completed', logprobsFor(block))),
      usage: responseUsage(usageOf(this.#context, choices)),
      ...soleOutcome(this.#request, this.#context, choice)
    })
  }

  * step (delta: Delta): Generator<string> {
    if (this.#sequence === 0) {
      const response = envelope(this.#request, this.#context)
      yield * this.#event('created', { response })
      yield * this.#event('in_progress', { response })
    }
    const changes = this.note(delta)
    const { last } = this.#outline
    const { logprob, finished } = delta
    // A token whose text is held back still has its log-probability to give.
    if (logprob && changes.length === 0 && last?.type === 'content') changes.push({ opened: false, block: last, text: '' })
    for (const change of changes) {
      const { closed, opened, block, text } = change
      if (closed) yield * this.#close(closed, 'completed')
      if (opened) yield * this.#open(block)
      if (text || block.type === 'content') yield * this.#grow(block, text, change === changes.at(-1) ? logprob : undefined)
    }
    if (finished && last) yield * this.#close(last, statusOf(finished))
  }

  end (choices: Choice[]): Iterable<string> {
    return this.#event(statusOf(choices[0] as Choice), { response: this.whole(choices) })
  }

  /** The schema has the fault's fields at the top, and the SDKs throw for those under `error`. */
  fail (failure: Failure): string {
    const { error } = openAiError(failure)
    return [...namedEvent({ ...error, type: 'error', sequence_number: this.#sequence++, error })].join('')
  }

  #event (name: string, fields: object, block?: Block): Iterable<string> {
    const place = block && { item_id: this.#id(block), output_index: block.index }
    return namedEvent({ type: `response.${name}`, sequence_number: this.#sequence++, ...place, ...fields })
  }

  #id ({ type, index }: Block): string {
    return `${ID_PREFIXES[type]}${this.#context.id}_${index}`
  }

  #kind (block: Block): (typeof TEXT_KINDS)[keyof typeof TEXT_KINDS] {
    return TEXT_KINDS[block.type === 'content' ? 'content' : this.#reasoningKind]
  }

  #part (block: Block, text: string, logprobs: Logprobs = []): object {
    if (block.type === 'content') return { type: 'output_text', text, annotations: [], logprobs }
    return { type: `${this.#reasoningKind}_text`, text }
  }

  /** An item in progress is empty: its events fill it. */
  #item (block: Block, status: Status, logprobs?: Logprobs): Lazy<OutputItem> {
    const id = this.#id(block)
    const isEmpty = status === 'in_progress'
    if (block.type === 'call') {
      return { type: 'function_call', id, status, call_id: block.id, name: block.name, arguments: isEmpty ? '' : block.text }
    }
    const parts = (isEmpty ? [] : [this.#part(block, block.text, logprobs)]) as never[]
    if (block.type === 'content') return { type: 'message', id, status, role: 'assistant', content: parts }
    const isSummary = this.#reasoningKind === 'summary'
    return { type: 'reasoning', id, status, summary: isSummary ? parts : [], content: isSummary ? [] : parts }
  }

  * #open (block: Block): Generator<string> {
    yield * this.#event('output_item.added', { output_index: block.index, item: this.#item(block, 'in_progress') })
    if (block.type === 'call') return
    const { partEvent, place } = this.#kind(block)
    yield * this.#event(`${partEvent}.added`, { part: this.#part(block, ''), ...place }, block)
  }

  #grow (block: Block, delta: string, logprob?: LogprobEntry): Iterable<string> {
    if (block.type === 'call') return this.#event('function_call_arguments.delta', { delta }, block)
    const { textEvent, place } = this.#kind(block)
    const logprobs = block.type === 'content' ? (logprob ? [wireLogprob(logprob)] : []) : undefined
    return this.#event(`${textEvent}.delta`, { delta, logprobs, ...place }, block)
  }

  * #close (block: Block, status: Status): Generator<string> {
    const { text } = block
    if (block.type === 'call') {
      yield * this.#event('function_call_arguments.done', { name: block.name, arguments: text }, block)
    } else {
      const { partEvent, textEvent, place } = this.#kind(block)
      yield * this.#event(`${textEvent}.done`, { text, logprobs: block.type === 'content' ? [] : undefined, ...place }, block)
      yield * this.#event(`${partEvent}.done`, { part: this.#part(block, text), ...place }, block)
    }
    yield * this.#event('output_item.done', { output_index: block.index, item: this.#item(block, status) })
  }

  /** Blocks are asked for and written in order, so one pass over the table serves them all. */
  #logprobReader (choice: Choice): (block: Block) => Logprobs {
    const entries = choice.logprobTable?.[Symbol.iterator]()
    let claimed = 0
    let read = 0
    return block => {
      const range = this.#logprobRanges[block.index]
      if (!entries || !range || block.type !== 'content') return []
      const stretch = take(entries, range.to - claimed)
      claimed = range.to
      return deferredList(stretch, BATCH.logprobs, entry => (read++ < range.from ? undefined : wireLogprob(entry)))
    }
  }
}
