import type { Engine, SequenceRequest, Step } from '../engine/types.ts'
import { InputError } from '../input-error.ts'
import { ChoiceBuilder, type ReplyRules } from './choice-builder.ts'
import type { Choice, Completion, Delta, Generation, Prompt } from './types.ts'

// 2^64 over the golden ratio: samples of neighbouring seeds never share a seed.
const SEED_STRIDE = 0x9e3779b97f4a7c15n
/** Vectors, maps and log-probabilities, which for many long samples would otherwise fill the memory. */
const MAX_EXTRA_MIB = 256
const LOGPROB_BYTES = 200

function extraBytes ({ vector, maps, topTokens }: Step): number {
  const mapBytes = maps?.reduce((sum, map) => sum + map.byteLength, 0) ?? 0
  return (vector?.byteLength ?? 0) + mapBytes + (topTokens?.length ?? 0) * LOGPROB_BYTES
}

export interface GenerationPlan {
  prompt: Prompt
  request: SequenceRequest
  samples: number
  rules: ReplyRules
  signal: AbortSignal | undefined
}

/** A request's sequences in the engine. The engine never waits for a reader: at most one reply's deltas pile up. */
export class RunningGeneration implements Generation {
  readonly prompt: Prompt
  readonly #cancels: Array<() => void> = []
  readonly #choices: Choice[] = []
  readonly #signal: AbortSignal | undefined
  readonly #result: Promise<Completion>
  #settle!: { resolve: (completion: Completion) => void; reject: (reason: unknown) => void }
  #unfinished: number
  cachedTokens = 0
  #extraBytes = 0
  #failure: { reason: unknown } | undefined
  #deltas: Delta[] = []
  #wakeReader: (() => void) | undefined
  /** `result` means that only result() was asked for, so that deltas need not be kept. */
  #reader: 'undecided' | 'result' | 'iterator' = 'undecided'
  #droppedDeltas = false

  constructor (engine: Engine, { prompt, request, samples, rules, signal }: GenerationPlan) {
    this.prompt = prompt
    this.#signal = signal
    this.#unfinished = samples
    this.#result = new Promise((resolve, reject) => {
      this.#settle = { resolve, reject }
    })
    // A caller that only iterates hears of a failure there.
    this.#result.catch(() => {})
    signal?.addEventListener('abort', this.#onAbort)

    try {
      for (let index = 0; index < samples; index++) {
        const builder = new ChoiceBuilder(index, rules)
        const seed = BigInt.asUintN(64, request.sampling.seed + BigInt(index) * SEED_STRIDE)
        const end = (error?: Error): void => {
          if (this.#choices[index] === undefined) {
            this.#fail(error ?? new Error('The model was closed before the reply ended'))
          }
        }
        const sample = { ...request, sampling: { ...request.sampling, seed } }
        this.#cancels.push(
          engine.submit(sample, {
            onStep: step => this.#onStep(index, builder, step),
            onFinish: () => end(),
            onError: end
          })
        )
      }
    } catch (error) {
      this.#fail(error)
      throw error
    }
  }

  result (): Promise<Completion> {
    if (this.#reader === 'undecided') this.#reader = 'result'
    return this.#result
  }

  [Symbol.asyncIterator] (): AsyncIterator<Delta[]> {
    if (this.#reader === 'iterator' || this.#droppedDeltas) {
      throw new Error('A generation can be iterated once, and only before waiting for its result')
    }
    this.#reader = 'iterator'
    return {
      next: async () => {
        while (this.#deltas.length === 0 && this.#isRunning) {
          await new Promise<void>(resolve => {
            this.#wakeReader = resolve
          })
        }
        if (this.#failure !== undefined) throw this.#failure.reason
        const value = this.#deltas
        this.#deltas = []
        return value.length > 0 ? { value, done: false } : { value: undefined, done: true }
      },
      return: async () => {
        this.#fail(new DOMException('The loop over the generation was left early', 'AbortError'))
        return { value: undefined, done: true }
      }
    }
  }

  get #isRunning (): boolean {
    return this.#unfinished > 0 && this.#failure === undefined
  }

  readonly #onAbort = (): void => this.#fail(this.#signal?.reason)

  #onStep (index: number, builder: ChoiceBuilder, step: Step): void {
    // Steps that were already under way follow a cancel.
    if (this.#failure !== undefined || this.#choices[index] !== undefined) return
    this.#extraBytes += extraBytes(step)
    if (this.#extraBytes > MAX_EXTRA_MIB * 2 ** 20) {
      const message = `The reply's vectors, maps and log-probabilities passed the limit of ${MAX_EXTRA_MIB} MiB. ` +
        'Lower n, max_tokens or top_logprobs.'
      this.#fail(new InputError(message, { param: 'max_tokens', code: 'reply_too_large' }))
      return
    }
    // The other samples reuse the first one's prefill, which is no saving on the request's prompt.
    if (index === 0) this.cachedTokens = step.cachedTokens ?? this.cachedTokens
    const delta = builder.push(step)
    if (this.#reader === 'result') this.#droppedDeltas = true
    else this.#deltas.push(delta)
    this.#wake()
    if (delta.finished === undefined) return
    this.#choices[index] = delta.finished
    if (builder.metStopString) this.#cancels[index]?.()
    if (--this.#unfinished > 0) return
    this.#signal?.removeEventListener('abort', this.#onAbort)
    this.#settle.resolve({ choices: this.#choices, cachedTokens: this.cachedTokens })
  }

  #fail (reason: unknown): void {
    if (!this.#isRunning) return
    this.#failure = { reason }
    this.#deltas = []
    this.#signal?.removeEventListener('abort', this.#onAbort)
    for (const cancel of this.#cancels) cancel()
    this.#settle.reject(reason)
    this.#wake()
  }

  #wake (): void {
    this.#wakeReader?.()
    this.#wakeReader = undefined
  }
}
