// Turns one sample's steps into deltas and, at the last, a choice.
import { StringDecoder } from 'node:string_decoder'
import type { LatentTokens, StepResult } from '../../engine/types.ts'
import type { TokenTable } from '../../tokenizer/token-table.ts'
import { type Constraints, Guide, type Progress } from '../guide/guide.ts'
import type { Choice, Delta, LatentMap, LatentSegment, LogprobEntry } from '../types.ts'
import { LogprobTable } from './logprob-table.ts'
import { ReplyParser } from './parser.ts'
import { StopFilter } from './stop-filter.ts'
import type { Dialect } from './tags.ts'
import { Transcript } from './transcript.ts'

/** What all of a request's choices share. */
export interface ReplyRules {
  tokens: TokenTable
  latentTokens: LatentTokens | undefined
  eosTokens: readonly number[]
  dialect: Dialect
  /** Absent where the model is left free. */
  constraints?: Constraints
  /** The prompt's last token opened a span. */
  startsInSpan: boolean
  stop: readonly string[]
  stopTokens: ReadonlySet<number>
  includeStopString: boolean
  skipSpecialTokens: boolean
  minTokens: number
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

export class ChoiceBuilder implements Progress {
  readonly guide: Guide | undefined
  readonly tokenIds: number[] = []
  readonly logprobs: LogprobTable | undefined
  span: LatentSegment | undefined
  spanCount = 0
  reasoningTokens = 0
  undecidedTokens = 0
  readonly #index: number
  readonly #rules: ReplyRules
  readonly #parser: ReplyParser
  /** A raw reply keeps its tags, but a guide must still follow them. */
  readonly #guidesParser: ReplyParser | undefined
  readonly #utf8 = new StringDecoder()
  #vectors: Float32Array[] = []
  #latentLength = 0

  constructor (index: number, rules: ReplyRules) {
    const { dialect, constraints } = rules
    this.#index = index
    this.#rules = rules
    this.#parser = new ReplyParser(dialect, new Transcript(new StopFilter(rules.stop, rules.includeStopString)))
    if (constraints !== undefined) {
      if (constraints.dialect !== dialect) this.#guidesParser = new ReplyParser(constraints.dialect, new Transcript(new StopFilter([])))
      this.guide = new Guide(constraints, this.#guidesParser ?? this.#parser, this)
    }
    if (rules.returnLogprobs) this.logprobs = new LogprobTable(rules.tokens)
    if (rules.startsInSpan) this.#openSpan()
  }

  /** Must not be called again once a delta has `finished`. */
  push (step: StepResult): Delta {
    const { token } = step
    const { latentTokens, eosTokens, stopTokens, minTokens, includeStopString } = this.#rules
    const { transcript } = this.#parser
    const delta: Delta = { index: this.#index, tokenId: token, content: '', reasoning: '', blocks: [] }
    const count = this.tokenIds.push(token)
    transcript.stop.armed = count >= minTokens
    const isStopToken = this.span === undefined && count > minTokens && stopTokens.has(token)
    const isEos = eosTokens.includes(token)
    if (this.span !== undefined) {
      this.#pushInSpan(this.span, step, delta)
    } else if (token === latentTokens?.start) {
      this.reasoningTokens++
      this.#openSpan()
    } else if (token !== latentTokens?.step && token !== latentTokens?.end) {
      if (includeStopString || !(isStopToken || step.finish === 'stop')) this.#pushText(token)
      if (!isEos) delta.logprob = this.logprobs?.add(step)
    }

    if (step.finish !== undefined || isStopToken || transcript.stop.match !== undefined) {
      const endedItself = step.finish === 'stop' || (isStopToken && isEos)
      if (this.span !== undefined) this.#closeSpan(this.span, step, 'max_tokens')
      this.#write(this.#utf8.end())
      this.#parser.end(!endedItself && !isStopToken)
      delta.finished = this.#choice(endedItself, transcript.stop.match ?? (isStopToken ? token : undefined))
    }
    for (const block of delta.blocks = transcript.take()) {
      if (block.type === 'content') delta.content += block.text
      if (block.type === 'reasoning') delta.reasoning += block.text
    }
    return delta
  }

  #pushText (token: number): void {
    const { tokens, skipSpecialTokens } = this.#rules
    const parser = this.#guidesParser ?? this.#parser
    const wasInReason = parser.place === 'reason'
    const isSilent = skipSpecialTokens || this.guide?.bindsText === true
    const text = this.#utf8.write(isSilent ? tokens.textBytesOf(token) : tokens.bytesOf(token))
    const tagLength = this.guide?.take(token) ?? 0
    if (tagLength > 0) this.#parser.push(text.slice(0, tagLength))
    this.#write(text.slice(tagLength))
    this.undecidedTokens++
    const isReasoning = wasInReason || parser.place === 'reason'
    if (isReasoning) this.reasoningTokens += this.undecidedTokens
    if (isReasoning || !parser.partialTag.startsWith('<')) this.undecidedTokens = 0
  }

  #write (text: string): void {
    if (this.guide?.inAnswer === true) return this.#parser.pushData(text)
    this.#parser.push(text)
    this.#guidesParser?.push(text)
    this.#guidesParser?.transcript.take()
  }

  #openSpan (): void {
    this.#write(this.#utf8.end())
    this.span = { type: 'latent', length: 0, stoppedBy: 'model' }
    this.#parser.addSpan(this.span)
    this.#guidesParser?.addSpan(this.span)
    this.spanCount++
    this.undecidedTokens = 0
  }

  #pushInSpan (span: LatentSegment, step: StepResult, delta: Delta): void {
    if (step.token === this.#rules.latentTokens?.end) {
      const wasForced = span.length >= this.#rules.maxLatentTokens || this.guide?.isOverBudget === true
      this.#closeSpan(span, step, wasForced ? 'budget' : 'model')
    } else {
      this.#latentLength++
      delta.latent = { span: this.spanCount - 1, length: ++span.length }
      if (step.vector !== undefined) this.#vectors.push(step.vector)
    }
    this.reasoningTokens++
  }

  #closeSpan (span: LatentSegment, { maps }: StepResult, stoppedBy: LatentSegment['stoppedBy']): void {
    span.stoppedBy = stoppedBy
    if (this.#rules.returnLatents) span.vectors = joinVectors(this.#vectors)
    if (maps !== undefined) {
      span.maps = this.#rules.imageGrids.map((grid, image) => ({ ...grid, similarity: maps[image] as Float32Array }))
    }
    this.span = undefined
    this.#vectors = []
  }

  /** Only `length` may leave an answer or a call short of its form, so a stop that cuts one counts as that. */
  #finishReason (endedItself: boolean, stoppedBy: Choice['stoppedBy']): Choice['finishReason'] {
    const isWhole = stoppedBy === undefined || (endedItself && typeof stoppedBy === 'number') ? endedItself : this.guide?.owesText !== true
    if (!isWhole) return 'length'
    return this.#parser.calls.length > 0 ? 'tool_calls' : 'stop'
  }

  #choice (endedItself: boolean, stoppedBy: Choice['stoppedBy']): Choice {
    const { calls, transcript } = this.#parser
    const { content, reasoning, trace } = transcript.result()
    const latentMode = reasoning === '' ? 'vision' : 'interleaved'
    const choice: Choice = {
      index: this.#index,
      finishReason: this.#finishReason(endedItself, stoppedBy),
      ...(stoppedBy !== undefined && { stoppedBy }),
      content,
      reasoning,
      ...(calls.length > 0 && { toolCalls: calls }),
      reasoningMode: this.#latentLength === 0 ? 'text' : latentMode,
      latentLength: this.#latentLength,
      trace,
      tokenIds: this.tokenIds,
      reasoningTokens: this.reasoningTokens
    }
    return this.logprobs === undefined ? choice : withLogprobs(choice, this.logprobs)
  }
}

function withLogprobs (choice: Choice, table: LogprobTable): Choice {
  let entries: LogprobEntry[] | undefined
  return Object.defineProperties(choice, {
    logprobTable: { value: table },
    logprobs: { enumerable: true, configurable: true, get: () => (entries ??= [...table]), set: value => { entries = value } }
  })
}
