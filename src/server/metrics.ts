import type { FastifyRequest } from 'fastify'
import { Counter, exponentialBuckets, Gauge, Histogram, Registry } from 'prom-client'
import { type Choice, type Delta, type Generation, type Model, REASONING_MODES } from '../chat/types.ts'
import type { Engine, EngineStats } from '../engine/types.ts'
import type { Admission } from './admission.ts'
import type { ServerSettings } from './settings.ts'

const PREFIX = 'swimbird_'
/** From a millisecond to nine minutes: the same metrics serve a GPU and a laptop. */
const SECONDS = exponentialBuckets(0.001, 2, 20)
const TOKENS = exponentialBuckets(1, 2, 19)
const LATENT_STEPS = [0, ...exponentialBuckets(1, 2, 10)]
const FINISH_REASONS: Array<Choice['finishReason']> = ['stop', 'length', 'tool_calls']

type Reading = [name: string, help: string, read: (stats: EngineStats) => number]

/** Reading it opens a file, so with no descriptor left the peak stands in. */
function residentBytes (): number {
  try {
    return process.memoryUsage.rss()
  } catch {
    return process.resourceUsage().maxRSS * 1024
  }
}

export type Observer = (deltas: readonly Delta[]) => void

export class Metrics {
  readonly #registry = new Registry()
  readonly #engine: Engine
  readonly #readings: Array<(stats: EngineStats) => void> = []
  #generatedTokens = 0
  #latentTokens = 0

  readonly responses = this.#counter('http_responses_total', 'Responses. 499 is a client that left.', ['route', 'status'])
  readonly #firstToken = this.#histogram('time_to_first_token_seconds', 'From the headers to the first step.')
  readonly #perToken = this.#histogram('time_per_output_token_seconds', 'Between steps of a choice, text or latent.')
  readonly #duration = this.#histogram('request_duration_seconds', 'From the headers to the last step.')
  readonly #queueTime = this.#histogram('request_queue_time_seconds', 'Waiting in the engine for a slot and KV pages.')
  readonly #encoderTime = this.#histogram('request_encoder_time_seconds', 'From then until the pictures are encoded.')
  readonly #prefillTime = this.#histogram('request_prefill_time_seconds', 'From then until the first step.')
  readonly #decodeTime = this.#histogram('request_decode_time_seconds', 'From the first step to the last.')
  readonly #promptLength = this.#histogram('request_prompt_tokens', 'Tokens in a prompt, pictures included.', TOKENS)
  readonly #replyLength = this.#histogram('request_generation_tokens', 'Steps in a finished choice.', TOKENS)
  readonly #latentLength = this.#histogram('latent_length', 'Latent steps in a finished choice.', LATENT_STEPS)
  readonly #choices = this.#counter('choices_total', 'Finished choices.', ['reasoning_mode', 'finish_reason'])

  constructor (model: Model, admission: Admission, { servedNames, logStream }: ServerSettings) {
    const { budget, waiting, running } = admission
    this.#engine = model.engine
    this.#registry.setDefaultLabels({ model_name: servedNames[0] ?? model.id })
    this.#addGauges([
      ['requests_waiting', 'Requests that have arrived and await their first step.', () => waiting.size],
      ['requests_running', 'Requests past their first step.', () => running.size],
      ['requests_paused', 'Running requests whose replies wait for memory.', () => budget.pausedReplies],
      ['queue_bytes', 'Bytes of the memory budget that open requests hold.', () => budget.used],
      ['queue_limit_bytes', 'Size of the memory budget.', () => budget.capacity],
      ['sequences_waiting', 'Sequences queued in the engine, preempted ones included.', stats => stats.waiting],
      ['sequences_running', "Sequences in the engine's batch.", stats => stats.running],
      ['kv_cache_usage_ratio', 'Share of the KV pool that sequences hold.', stats => stats.kvPagesUsed / stats.kvPages],
      ['kv_cache_tokens', 'Size of the KV pool.', stats => stats.kvPages * stats.kvPageTokens],
      ['prefix_cache_tokens', 'Tokens kept only for reuse.', stats => stats.kvPagesCached * stats.kvPageTokens],
      ['process_resident_memory_bytes', 'Resident memory of the process.', residentBytes]
    ])
    this.#addTotals([
      ['generation_tokens_total', 'Steps generated, of any kind.', () => this.#generatedTokens],
      ['latent_tokens_total', 'Latent steps generated.', () => this.#latentTokens],
      ['prompt_tokens_total', 'Prompt tokens, cached or not.', stats => stats.promptTokens],
      ['prefix_cache_hit_tokens_total', 'Prompt tokens that came from the cache.', stats => stats.cachedPromptTokens],
      ['images_encoded_total', 'Images run through the encoder.', stats => stats.imagesEncoded],
      ['image_cache_hits_total', 'Images that skipped the encoder.', stats => stats.imageCacheHits],
      ['preemptions_total', 'Sequences set aside for others.', stats => stats.preemptions],
      ['engine_steps_total', 'Steps that the engine has run.', stats => stats.steps],
      ['draft_tokens_total', 'Tokens that speculation has guessed.', stats => stats.draftedTokens],
      ['accepted_draft_tokens_total', 'Guesses that were right.', stats => stats.acceptedTokens],
      ['log_lines_dropped_total', 'Log lines that standard output did not take.', () => logStream?.dropped ?? 0]
    ])
    // A series that starts at zero lets rate() see its first event.
    for (const mode of REASONING_MODES) for (const reason of FINISH_REASONS) this.#choices.labels(mode, reason).inc(0)
  }

  get contentType (): string {
    return this.#registry.contentType
  }

  /** Returns the function to call with each batch of the generation's deltas. */
  follow ({ exchange, ticket }: FastifyRequest, generation: Generation): Observer {
    const lastStepAt: number[] = []
    let hasStarted = false
    return deltas => {
      const now = exchange.seconds
      if (exchange.firstTokenSeconds === undefined) {
        ticket.start()
        this.#firstToken.observe(exchange.firstTokenSeconds = now)
      }
      if (!hasStarted) this.#countStart(generation)
      hasStarted = true
      for (const { index, latent, finished } of deltas) {
        const before = lastStepAt[index]
        if (before !== undefined) this.#perToken.observe(now - before)
        lastStepAt[index] = now
        if (latent) this.#latentTokens++
        if (finished) this.#countChoice(finished)
      }
      this.#generatedTokens += deltas.length
    }
  }

  /** For a request whose last step is in. */
  finish ({ exchange: { seconds, firstTokenSeconds = seconds } }: FastifyRequest): void {
    this.#duration.observe(seconds)
    this.#decodeTime.observe(seconds - firstTokenSeconds)
  }

  render (): Promise<string> {
    const stats = this.#engine.stats()
    for (const update of this.#readings) update(stats)
    return this.#registry.metrics()
  }

  #countStart ({ prompt, timing }: Generation): void {
    this.#promptLength.observe(prompt.tokenIds.length)
    if (timing === undefined) return
    this.#queueTime.observe(timing.queueSeconds)
    this.#encoderTime.observe(timing.encoderSeconds)
    this.#prefillTime.observe(timing.prefillSeconds)
  }

  #countChoice (choice: Choice): void {
    this.#choices.labels(choice.reasoningMode, choice.finishReason).inc()
    this.#latentLength.observe(choice.latentLength)
    this.#replyLength.observe(choice.tokenIds.length)
  }

  #addGauges (readings: Reading[]): void {
    for (const [name, help, read] of readings) {
      const gauge = new Gauge({ name: PREFIX + name, help, registers: [this.#registry] })
      this.#readings.push(stats => gauge.set(read(stats)))
    }
  }

  #addTotals (readings: Reading[]): void {
    for (const [name, help, read] of readings) {
      const counter = this.#counter(name, help)
      this.#readings.push(stats => {
        counter.reset()
        counter.inc(read(stats))
      })
    }
  }

  #counter (name: string, help: string, labelNames: string[] = []): Counter {
    return new Counter({ name: PREFIX + name, help, labelNames, registers: [this.#registry] })
  }

  #histogram (name: string, help: string, buckets = SECONDS): Histogram {
    return new Histogram({ name: PREFIX + name, help, buckets, registers: [this.#registry] })
  }
}
