// Turns one sequence's steps into deltas and, at the last, a choice.
import { StringDecoder } from 'node:string_decoder'
import type { LatentTokens, Step } from '../engine/types.ts'
import type { TokenTable } from '../tokenizer/token-table.ts'
import { TraceParser } from './trace-parser.ts'
import type { Choice, Delta, LatentMap, LatentSegment, LogprobEntry, TokenLogprob } from './types.ts'

/** What all of a request's choices share. */
export interface ReplyRules {
  tokens: TokenTable
  latentTokens: LatentTokens | undefined
  eosTokens: readonly number[]
  readsTags: boolean
  /** The prompt's last token opened a span. */
  startsInSpan: boolean
  stop: readonly string[]
  maxTokens: number
  minTokens: number
  ignoreEos: boolean
  maxLatentTokens: number
  returnLogprobs: boolean
  returnLatents: boolean
  imageGrids: ReadonlyArray<Pick<LatentMap, 'rows' | 'columns'>>
}

function joinVectors (vectors: readonly Float32Array[]): Float32Array {
  const width = vectors[0]?.length ?? 0
  const joined = new Float32Array(vectors.length * width)
  vectors.forEach((vector, index) => joined.set(vector, index * width))
  return joined
}

export class ChoiceBuilder {
  readonly #index: number
  readonly #rules: ReplyRules
  readonly #parser: TraceParser
  readonly #utf8 = new StringDecoder()
  readonly #tokenIds: number[] = []
  readonly #logprobs: LogprobEntry[] = []
  #span: LatentSegment | undefined
  #vectors: Float32Array[] = []
  #spanCount = 0
  #latentLength = 0
  #reasoningTokens = 0
  /** Tokens of a tag that is not yet known to be <reason>. */
  #undecidedTokens = 0

  constructor (index: number, rules: ReplyRules) {
    this.#index = index
    this.#rules = rules
    this.#parser = new TraceParser(rules.stop, rules.readsTags)
    if (rules.startsInSpan) this.#openSpan()
  }

  /** The engine knows nothing of stop strings, so such a sequence has to be cancelled. */
  get metStopString (): boolean {
    return this.#parser.stop.stopped
  }

  /** Must not be called again once a delta has `finished`. */
  push (step: Step): Delta {
    const { token } = step
    const { latentTokens, eosTokens, minTokens, maxTokens, ignoreEos } = this.#rules
    const delta: Delta = { index: this.#index, tokenId: token, content: '', reasoning: '', blocks: [] }
    const count = this.#tokenIds.push(token)
    this.#parser.stop.armed = count >= minTokens
    let ended = false
    if (this.#span !== undefined) {
      this.#pushInSpan(this.#span, step, delta)
    } else if (token === latentTokens?.start) {
      this.#reasoningTokens++
      this.#openSpan()
    } else if (eosTokens.includes(token)) {
      ended = !ignoreEos
    } else if (token !== latentTokens?.step && token !== latentTokens?.end) {
      this.#pushText(step, delta)
    }

    const isLast = ended || count === maxTokens || this.metStopString
    if (isLast) {
      if (this.#span !== undefined) this.#closeSpan(this.#span, step, 'max_tokens')
      this.#parser.push(this.#utf8.end())
      this.#parser.end(!ended)
    }
    const { content, reasoning } = this.#parser.take()
    delta.content = content
    delta.reasoning = reasoning
    if (reasoning !== '') delta.blocks.push({ type: 'reasoning', text: reasoning })
    if (content !== '') delta.blocks.push({ type: 'content', text: content })
    if (isLast) delta.finished = this.#choice(ended || this.metStopString ? 'stop' : 'length')
    return delta
  }

  #pushText (step: Step, delta: Delta): void {
    const wasInReason = this.#parser.inReason
    this.#parser.push(this.#utf8.write(this.#rules.tokens.textBytesOf(step.token)))
    this.#undecidedTokens++
    const isReasoning = wasInReason || this.#parser.inReason
    if (isReasoning) this.#reasoningTokens += this.#undecidedTokens
    if (isReasoning || !this.#parser.inPartialTag) this.#undecidedTokens = 0
    if (this.#rules.returnLogprobs) this.#logprobs.push((delta.logprob = this.#logprobEntry(step)))
  }

  #openSpan (): void {
    this.#parser.push(this.#utf8.end())
    this.#parser.addSpan((this.#span = { type: 'latent', length: 0, stoppedBy: 'model' }))
    this.#spanCount++
    this.#undecidedTokens = 0
  }

  #pushInSpan (span: LatentSegment, step: Step, delta: Delta): void {
    this.#reasoningTokens++
    if (step.token === this.#rules.latentTokens?.end) {
      this.#closeSpan(span, step, span.length >= this.#rules.maxLatentTokens ? 'budget' : 'model')
      return
    }
    this.#latentLength++
    delta.latent = { span: this.#spanCount - 1, length: ++span.length }
    if (step.vector !== undefined) this.#vectors.push(step.vector)
  }

  #closeSpan (span: LatentSegment, { maps }: Step, stoppedBy: LatentSegment['stoppedBy']): void {
    span.stoppedBy = stoppedBy
    if (this.#rules.returnLatents) span.vectors = joinVectors(this.#vectors)
    if (maps !== undefined) {
      span.maps = this.#rules.imageGrids.map((grid, image) => ({ ...grid, similarity: maps[image] as Float32Array }))
    }
    this.#span = undefined
    this.#vectors = []
  }

  #logprobEntry ({ token, logprob, topTokens, topLogprobs }: Step): LogprobEntry {
    const describe = (id: number, value: number | undefined): TokenLogprob => {
      const bytes = this.#rules.tokens.bytesOf(id)
      return { token: bytes.toString(), bytes, logprob: value as number }
    }
    return {
      ...describe(token, logprob),
      top: Array.from(topTokens ?? [], (id, rank) => describe(id, topLogprobs?.[rank]))
    }
  }

  #choice (finishReason: Choice['finishReason']): Choice {
    const { content, reasoning, trace } = this.#parser.result()
    const latentMode = reasoning === '' ? 'vision' : 'interleaved'
    return {
      index: this.#index,
      finishReason,
      content,
      reasoning,
      reasoningMode: this.#latentLength === 0 ? 'text' : latentMode,
      latentLength: this.#latentLength,
      trace,
      tokenIds: this.#tokenIds,
      reasoningTokens: this.#reasoningTokens,
      ...(this.#rules.returnLogprobs && { logprobs: this.#logprobs })
    }
  }
}
