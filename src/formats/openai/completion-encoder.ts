import type { Choice, Delta, LogprobEntry } from '../../chat/types.ts'
import { BATCH, deferredList, type Lazy } from '../common/json-pieces.ts'
import { finite } from '../common/logprobs.ts'
import type { ReplyContext } from '../types.ts'
import { ChoicesEncoder } from './choices-encoder.ts'
import type { CompletionRequest } from './request-schemas.ts'
import type { TextChoice, TextLogprobs } from './response-schemas.ts'

type Column = <T>(pick: (entry: LogprobEntry) => T) => unknown

/** Tokens that hold parts of characters all read as U+FFFD: the likeliest keeps the name. */
function alternatives ({ top }: LogprobEntry): Record<string, number> {
  const distinct = top.filter((item, i) => top.findIndex(other => other.token === item.token) === i)
  return Object.fromEntries(distinct.map(item => [item.token, finite(item.logprob)]))
}

function textLogprobs (column: Column, offset: number): Lazy<TextLogprobs> {
  return {
    tokens: column(entry => entry.token),
    token_logprobs: column(entry => finite(entry.logprob)),
    top_logprobs: column(alternatives),
    text_offset: column(({ token }) => (offset += token.length) - token.length)
  } as Lazy<TextLogprobs>
}

export class CompletionEncoder extends ChoicesEncoder {
  readonly #offsets: number[] = []

  constructor (request: CompletionRequest, context: ReplyContext) {
    super(request, context, { idPrefix: 'cmpl', whole: 'text_completion', chunk: 'text_completion' })
  }

  protected body (choice: Choice): Lazy<TextChoice> {
    const entries = choice.logprobTable
    return {
      text: choice.content,
      logprobs: entries ? textLogprobs(pick => deferredList(entries, BATCH.logprobs, pick), 0) : null
    }
  }

  protected opening (): object {
    return { text: '', logprobs: null }
  }

  protected progress ({ content, logprob }: Delta, index: number): object {
    if (!logprob) return { text: content, logprobs: null }
    const offset = this.#offsets[index] ?? 0
    this.#offsets[index] = offset + logprob.token.length
    return { text: content, logprobs: textLogprobs(pick => [pick(logprob)], offset) }
  }

  protected closing (): object {
    return this.opening()
  }
}
