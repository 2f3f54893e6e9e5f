import type { Engine, EngineRequest, Permit, RequestHandle, StartTimes, StepResult } from '../engine/types.ts'
import type { Account } from '../memory/account.ts'
import { asInputError, releaseGrammars } from './guide/grammars.ts'
import { ChoiceBuilder, type ReplyRules } from './reply/choice-builder.ts'
import { ReplyMeter } from './reply/meter.ts'
import type { Choice, Completion, Delta, Generation, Prompt } from './types.ts'

export interface GenerationPlan {
  prompt: Prompt
  request: EngineRequest
  rules: ReplyRules
  /** The model's, which sizes its vectors. */
  width: number
  /** What errors call the reply's limit and its form. */
  params: { maxTokens: string, format: string }
  account?: Account
  signal?: AbortSignal
}

/** A request in the engine. With an account, it waits whenever its reader falls behind or memory is short. */
export class RunningGeneration implements Generation {
  readonly prompt: Prompt
  cachedTokens = 0
  timing: StartTimes | undefined
  readonly #plan: GenerationPlan
  /** Of the samples under way. Those that still wait have none: a queue of them would slow every garbage collection. */
  readonly #builders = new Map<number, ChoiceBuilder>()
  readonly #choices: Choice[] = []
  readonly #meter: ReplyMeter
  readonly #handle: RequestHandle
  readonly #result: Promise<Completion>
  #settle!: { resolve: (completion: Completion) => void, reject: (reason: unknown) => void }
  #unfinished: number
  #failure: { reason: unknown } | undefined
  #deltas: Delta[] = []
  #wakeReader: (() => void) | undefined
  /** `result` means that only result() was asked for, so that deltas need not be kept. */
  #reader: 'undecided' | 'result' | 'iterator' = 'undecided'
  #watch: ((delta: Delta) => void) | undefined
  #droppedDeltas = false
  #isPaused = false

  /** Releases the plan's grammars when it ends, unless it throws. */
  constructor (engine: Engine, plan: GenerationPlan) {
    const { prompt, request, signal } = this.#plan = plan
    this.prompt = prompt
    this.#unfinished = request.samples
    this.#meter = new ReplyMeter(plan, () => this.#pace())
    this.#result = new Promise((resolve, reject) => { this.#settle = { resolve, reject } })
    // A caller that only iterates hears of a failure there.
    this.#result.catch(() => {})
    const { permit } = this.#begin(0)
    this.#handle = engine.submit({ permit, ...request }, { onStep: this.#onStep, onError: this.#fail })
    signal?.addEventListener('abort', this.#onAbort)
  }

  result (watch?: (delta: Delta) => void): Promise<Completion> {
    if (watch !== undefined) {
      if (this.#reader !== 'undecided') throw new Error('A generation can be watched once, and only if nothing else has read it')
      this.#droppedDeltas = true
      this.#watch = watch
      try {
        for (const delta of this.#deltas.splice(0)) watch(delta)
      } catch (error) {
        this.#fail(error)
        return Promise.reject(error)
      }
    }
    if (this.#reader === 'undecided') this.#reader = 'result'
    this.#pace()
    return this.#result
  }

  [Symbol.asyncIterator] (): AsyncIterator<Delta[]> {
    if (this.#reader === 'iterator' || this.#droppedDeltas) {
      throw new Error('A generation can be iterated once, and only before waiting for its result')
    }
    this.#reader = 'iterator'
    return {
      next: async () => {
        while (this.#deltas.length === 0 && this.#isRunning) await new Promise<void>(resolve => { this.#wakeReader = resolve })
        if (this.#failure !== undefined) throw this.#failure.reason
        const value = this.#deltas
        this.#deltas = []
        this.#meter.countRead()
        this.#pace()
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

  readonly #onAbort = (): void => this.#fail(this.#plan.signal?.reason)

  readonly #onStep = (sample: number, step: StepResult): void => {
    try {
      this.#record(sample, step)
    } catch (error) {
      this.#fail(error)
    }
  }

  /** Every sample's first permit is the same, and the engine gets it once. */
  #begin (sample: number): { builder: ChoiceBuilder, permit: Permit | undefined } {
    const builder = new ChoiceBuilder(sample, this.#plan.rules)
    this.#builders.set(sample, builder)
    return { builder, permit: builder.guide?.next() as Permit | undefined }
  }

  #record (sample: number, step: StepResult): void {
    const builder = this.#builders.get(sample) ?? this.#begin(sample).builder
    // The other samples reuse the first one's prefill, which is no saving on the request's prompt.
    if (step.times !== undefined) [this.timing, this.cachedTokens] = [step.times, step.cachedTokens ?? 0]
    const delta = builder.push(step)
    if (delta.finished === undefined) this.#permit(sample, builder.guide?.next())
    this.#meter.count(step, delta, this.#reader !== 'result')
    if (this.#reader === 'result') this.#droppedDeltas = true
    else this.#deltas.push(delta)
    this.#watch?.(delta)
    this.#wake()
    if (delta.finished === undefined) return this.#pace()
    this.#choices[sample] = delta.finished
    builder.guide?.close()
    this.#builders.delete(sample)
    // The engine knows nothing of stop strings and stop tokens.
    if (step.finish === undefined) this.#handle.cancel(sample)
    if (--this.#unfinished > 0) return this.#pace()
    this.#end()
    this.#settle.resolve({ choices: this.#choices, cachedTokens: this.cachedTokens })
  }

  #permit (sample: number, permit: Permit | Promise<Permit> | undefined): void {
    if (permit instanceof Promise) {
      permit.then(ready => this.#permit(sample, ready)).catch(error => this.#fail(asInputError(error, this.#plan.params.format)))
    } else if (permit !== undefined) {
      this.#handle.permit(sample, permit)
    }
  }

  #pace (): void {
    const shouldPause = this.#meter.awaitsMemory || (this.#reader !== 'result' && this.#meter.readerIsBehind)
    if (shouldPause === this.#isPaused || !this.#isRunning) return
    this.#isPaused = shouldPause
    if (shouldPause) this.#handle.pause()
    else this.#handle.resume()
  }

  readonly #fail = (reason: unknown): void => {
    if (!this.#isRunning) return
    this.#failure = { reason }
    this.#deltas = []
    this.#handle.cancel()
    for (const { guide } of this.#builders.values()) guide?.close()
    this.#end()
    this.#settle.reject(reason)
    this.#wake()
  }

  #end (): void {
    this.#plan.signal?.removeEventListener('abort', this.#onAbort)
    releaseGrammars(this.#plan.rules.constraints)
  }

  #wake (): void {
    this.#wakeReader?.()
    this.#wakeReader = undefined
  }
}
