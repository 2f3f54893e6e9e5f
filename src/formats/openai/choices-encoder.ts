// What the replies of Chat Completions and of raw completions have in common: a list of choices, whole or in chunks.
import type { Choice, Delta } from '../../chat/types.ts'
import type { SharedFields } from '../common/fields.ts'
import { chain, jsonPieces } from '../common/json-pieces.ts'
import { openAiError } from '../common/openai-error.ts'
import { outcome, promptTokenIds, tokenIds } from '../common/outcome.ts'
import { usageOf } from '../common/usage.ts'
import type { Failure, ReplyContext, ReplyEncoder } from '../types.ts'

export interface ReplyNames {
  idPrefix: string
  whole: string
  chunk: string
}

export abstract class ChoicesEncoder implements ReplyEncoder {
  readonly #request: SharedFields & { n?: number | null }
  readonly #context: ReplyContext
  readonly #names: ReplyNames
  /** Steps so far, by choice. */
  readonly #steps: number[] = []
  /** The text before `choices`, which every chunk repeats. */
  #head = ''

  constructor (request: SharedFields, context: ReplyContext, names: ReplyNames) {
    this.#request = request
    this.#context = context
    this.#names = names
  }

  whole (choices: Choice[]): object {
    return Object.assign(this.#envelope(this.#names.whole), {
      choices: choices.map((choice, index) => ({
        index,
        ...this.body(choice),
        finish_reason: choice.finishReason,
        ...outcome(choice),
        token_ids: tokenIds(this.#request, choice)
      })),
      usage: usageOf(this.#context, choices),
      prompt_token_ids: promptTokenIds(this.#request, this.#context)
    })
  }

  /** A step inside a tag has no event. */
  * step (delta: Delta, index: number): Generator<string> {
    const { blocks, latent, logprob, finished } = delta
    const returnsIds = this.#request.return_token_ids
    const steps = this.#steps[index] ?? 0
    this.#steps[index] = steps + 1
    // The opening stands alone: the SDKs' stream helpers count a first chunk's log-probabilities twice.
    if (steps === 0) {
      const prompt = this.#head === '' ? promptTokenIds(this.#request, this.#context) : undefined
      this.#head ||= `data: ${JSON.stringify(this.#envelope(this.#names.chunk)).slice(0, -1)},"choices":[`
      yield `${this.#head}${JSON.stringify({ index, ...this.opening(), finish_reason: null })}]`
      if (prompt) yield * chain([',"prompt_token_ids":'], prompt.pieces)
      yield this.#tail(index, 0)
    }
    if (blocks.length > 0 || latent || logprob || returnsIds) {
      const ids = returnsIds ? [delta.tokenId] : undefined
      const choice = { index, ...this.progress(delta, index), finish_reason: null, latent, token_ids: ids }
      yield `${this.#head}${JSON.stringify(choice)}]${this.#tail(index, steps + 1)}`
    }
    if (finished) {
      yield this.#head
      yield * jsonPieces({ index, ...this.closing(), finish_reason: finished.finishReason, ...outcome(finished) })
      yield `]${this.#tail(index, steps + 1)}`
    }
  }

  * end (choices: Choice[]): Generator<string> {
    if (this.#request.stream_options?.include_usage) {
      yield `${this.#head}],"usage":${JSON.stringify(usageOf(this.#context, choices))}}\n\n`
    }
    yield 'data: [DONE]\n\n'
  }

  fail (failure: Failure): string {
    return `data: ${JSON.stringify(openAiError(failure))}\n\n`
  }

  #envelope (object: string): object {
    const { id, created, model, fingerprint } = this.#context
    return { id: `${this.#names.idPrefix}-${id}`, object, created, model, system_fingerprint: fingerprint }
  }

  /** As in vLLM, continuous usage counts the chunk's own choice. */
  #tail (index: number, steps: number): string {
    const { stream_options: wanted, n } = this.#request
    if (!wanted?.continuous_usage_stats || !wanted.include_usage) return '}\n\n'
    const prompt = this.#context.prompts[Math.floor(index / (n ?? 1))]?.prompt.tokenIds.length ?? 0
    return `,"usage":{"prompt_tokens":${prompt},"completion_tokens":${steps},"total_tokens":${prompt + steps}}}\n\n`
  }

  protected abstract body (choice: Choice): object
  protected abstract opening (): object
  protected abstract progress (delta: Delta, index: number): object
  protected abstract closing (): object
}
