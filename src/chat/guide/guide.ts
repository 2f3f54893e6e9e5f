// Decides which tokens a sample may take next. Forced modes, thinking budgets, answer formats and tool calls all work so.
import type { LatentTokens, Permit } from '../../engine/types.ts'
import type { Grammar, Matcher } from '../../grammar/pool.ts'
import type { TokenTable } from '../../tokenizer/token-table.ts'
import type { ReplyParser } from '../reply/parser.ts'
import { ANSWER_CLOSE, ANSWER_OPEN, CALL_OPEN, type Dialect, REASON_CLOSE, REASON_OPEN, THINK_CLOSE } from '../reply/tags.ts'
import type { ReasoningMode } from '../types.ts'
import { type TokenMasks, withTokens } from './token-masks.ts'

/** In tags, an answer's grammar begins with the end of the opening one, which a token may join to the answer's start. */
export const TAGGED_ANSWER_FRAME = { before: '>', after: ANSWER_CLOSE }

export interface Constraints {
  tokens: TokenTable
  masks: TokenMasks
  latentTokens: LatentTokens | undefined
  eosTokens: readonly number[]
  dialect: Dialect
  mode: ReasoningMode | undefined
  /** Most reasoning and latent steps. */
  budget: number
  answer: Grammar | undefined
  calls: { grammar: Grammar, required: boolean, parallel: boolean } | undefined
  /** Tokens that may not come before so many steps. */
  delayed: { tokens: ReadonlySet<number>, steps: number }
}

/** What a guide reads of its sample, besides the parser. */
export interface Progress {
  readonly tokenIds: readonly number[]
  readonly span: { length: number } | undefined
  readonly spanCount: number
  readonly reasoningTokens: number
  /** Tokens of a tag that is not yet known to open reasoning. */
  readonly undecidedTokens: number
}

const oneStep = (mask: Uint32Array): Permit => ({ mask, steps: 1 })

export class Guide {
  /** From here on, the reply's text is the constrained answer. */
  inAnswer = false
  readonly #rules: Constraints
  readonly #parser: ReplyParser
  readonly #progress: Progress
  #matcher: Matcher | undefined
  /** What the matcher has yet to be told. */
  #unmatched: Uint8Array = new Uint8Array()
  /** While the answer may begin with the next token: the other tokens on offer. */
  #besideAnswer: readonly number[] | undefined
  #permittedSteps = 0

  constructor (rules: Constraints, parser: ReplyParser, progress: Progress) {
    this.#rules = rules
    this.#parser = parser
    this.#progress = progress
  }

  get bindsText (): boolean {
    return this.#rules.answer !== undefined || this.#rules.calls !== undefined
  }

  /** Whether to stop here would leave an answer or a call short of its form. */
  get owesText (): boolean {
    const { answer, calls } = this.#rules
    const { callReader, calls: made } = this.#parser
    return callReader !== undefined || (made.length === 0 && (answer !== undefined || calls?.required === true))
  }

  get isOverBudget (): boolean {
    return this.#progress.reasoningTokens >= this.#rules.budget
  }

  /** Is told of each token of text before the parser is. Gives how many of its characters end the answer's opening tag. */
  take (token: number): number {
    const beginsAnswer = this.#besideAnswer?.includes(token) === false
    if (this.#besideAnswer !== undefined && !beginsAnswer) this.close()
    this.#besideAnswer = undefined
    if (!beginsAnswer && this.#matcher === undefined) return 0
    this.#unmatched = this.#rules.tokens.textBytesOf(token)
    if (!beginsAnswer) return 0
    const tagLength = this.#parser.partialTag === '' ? 0 : TAGGED_ANSWER_FRAME.before.length
    // After the bare tag, a call may still come in place of the answer.
    if (tagLength > 0 && tagLength === this.#unmatched.length) return 0
    this.#matcher ??= this.#rules.answer?.start()
    this.inAnswer = true
    return tagLength
  }

  /** Undefined while the last permit lasts. A sample's first is never a promise. */
  next (): Permit | Promise<Permit> | undefined {
    if (this.#progress.tokenIds.length < this.#permittedSteps) return undefined
    const permit = this.#permit()
    return permit instanceof Promise ? permit.then(ready => this.#issue(ready)) : this.#issue(permit)
  }

  close (): void {
    this.#matcher?.close()
    this.#matcher = undefined
  }

  #issue (permit: Permit): Permit {
    const { delayed, masks } = this.#rules
    const stepsTaken = this.#progress.tokenIds.length
    if (stepsTaken < delayed.steps && delayed.tokens.size > 0) {
      const mask = withTokens((permit.mask ?? masks.allBut([])).slice(), delayed.tokens, false)
      if (mask.some(word => word !== 0)) permit = { mask, steps: Math.min(permit.steps, delayed.steps - stepsTaken) }
    }
    this.#permittedSteps = stepsTaken + permit.steps
    return permit
  }

  get #opensWithSpan (): boolean {
    return this.#rules.mode === 'vision' || this.#rules.mode === 'interleaved'
  }

  get #mayReason (): boolean {
    return !this.isOverBudget && this.#rules.mode !== 'vision'
  }

  get #reasonIsDue (): boolean {
    return this.#rules.mode === 'interleaved' && this.#mayReason && !this.#parser.seen.has(REASON_OPEN)
  }

  get #hasBlocks (): boolean {
    return this.#rules.dialect.tags === 'swimbird'
  }

  #permit (): Permit | Promise<Permit> {
    const { masks, latentTokens, calls, dialect } = this.#rules
    const { span, spanCount } = this.#progress
    const { callReader, place, calls: made, seen, transcript } = this.#parser
    if (callReader !== undefined && this.#matcher === undefined) {
      this.#matcher = calls?.grammar.start()
      this.#unmatched = Buffer.from(callReader.head)
    }
    if (this.inAnswer || callReader !== undefined) {
      return this.#match().then(({ mask, forcedTokens = [] }) =>
        ({ mask, steps: 1, draft: forcedTokens.length === 0 ? undefined : Int32Array.from(forcedTokens) }))
    }
    this.close()

    if (latentTokens !== undefined && span !== undefined) {
      if (this.#opensWithSpan && spanCount === 1 && span.length === 0) return oneStep(masks.allBut([latentTokens.end]))
      return this.isOverBudget ? oneStep(masks.only([latentTokens.end])) : { steps: this.#freeSteps() }
    }
    if (latentTokens !== undefined && this.#opensWithSpan && spanCount === 0) return oneStep(masks.only([latentTokens.start]))
    if (place === 'reason') return this.#mayReason ? this.#free() : this.#choose([dialect.tags === 'think' ? THINK_CLOSE : REASON_CLOSE])
    if (made.length > 0) return this.#afterCall()
    const answerIsDue = this.#hasBlocks && !this.#mayReason && !seen.has(ANSWER_OPEN) && !transcript.hasContent
    return this.owesText || (place === 'gap' && (answerIsDue || this.#reasonIsDue)) ? this.#opening() : this.#free()
  }

  #match (): ReturnType<Matcher['advance']> {
    const bytes = this.#unmatched
    this.#unmatched = new Uint8Array()
    return (this.#matcher as Matcher).advance(bytes)
  }

  /** How many steps can pass before anything might need deciding. */
  #freeSteps (): number {
    if (this.bindsText || this.#reasonIsDue || (this.#hasBlocks && !this.#mayReason)) return 1
    if (!this.#hasBlocks && this.#parser.place !== 'reason') return Infinity
    return Math.max(1, this.#rules.budget - this.#progress.reasoningTokens - this.#progress.undecidedTokens)
  }

  get #spanOpeners (): number[] {
    const { latentTokens } = this.#rules
    return latentTokens === undefined ? [] : [latentTokens.start]
  }

  get #maySpan (): boolean {
    return this.#mayReason && this.#rules.mode !== 'text'
  }

  /** Tags that must not be written, or that a token must not run past into text that is ours to choose. */
  #forbiddenText (inReason: boolean): string {
    const closing = this.#hasBlocks ? REASON_CLOSE : THINK_CLOSE
    return [
      this.#hasBlocks && !this.#mayReason && REASON_OPEN,
      this.#rules.calls !== undefined && `${CALL_OPEN}(?!\n?$)`,
      this.owesText && `${closing}(?!\n{0,2}$)`,
      this.owesText && this.#hasBlocks && (inReason ? ANSWER_OPEN : `${ANSWER_OPEN}(?!\n?$)`),
      this.#parser.calls.length > 0 && `${ANSWER_CLOSE}(?!$)`
    ].filter(Boolean).join('|') || '(?!)'
  }

  #free (): Permit {
    const { masks, eosTokens } = this.#rules
    const banned = [...(this.#maySpan ? [] : this.#spanOpeners), ...(this.owesText ? eosTokens : [])]
    const steps = this.#freeSteps()
    if (steps === 1) return oneStep(masks.allBut(banned, this.#parser.partialTag, this.#forbiddenText(this.#parser.place === 'reason')))
    return { mask: banned.length === 0 ? undefined : masks.allBut(banned), steps }
  }

  /** Between blocks, where only a tag, a span or the constrained answer may come. */
  #opening (): Permit | Promise<Permit> {
    const { answer, calls, masks } = this.#rules
    const { place, hasBlocks, gapNewlines, partialTag } = this.#parser
    const missingNewlines = place === 'gap' && hasBlocks ? (this.#hasBlocks ? 1 : 2) - gapNewlines : 0
    if (missingNewlines > 0) return oneStep(masks.only([masks.nextOf('\n'.repeat(missingNewlines), '') as number]))
    if (place === 'gap' && this.#reasonIsDue) return this.#choose([REASON_OPEN])
    const call = calls === undefined ? [] : [CALL_OPEN]
    const answers = answer !== undefined && calls?.required !== true
    if (place === 'gap' && this.#hasBlocks) {
      if (answers && `${partialTag}>` === ANSWER_OPEN) return this.#offerAnswer(answer.firstMask, [])
      return this.#choose([...(this.#mayReason ? [REASON_OPEN] : []), ANSWER_OPEN, ...call], this.#maySpan ? this.#spanOpeners : [])
    }
    if (!answers || partialTag !== '') return this.#choose(call)
    const others = call.map(tag => masks.nextOf(tag, '') as number)
    if (!this.#hasBlocks) return this.#offerAnswer(answer.firstMask, others)
    this.#matcher = answer.start()
    this.#unmatched = Buffer.from(TAGGED_ANSWER_FRAME.before)
    return this.#match().then(({ mask }) => this.#offerAnswer(mask, others))
  }

  #offerAnswer (mask: Uint32Array, others: readonly number[]): Permit {
    this.#besideAnswer = others
    return oneStep(others.length === 0 ? mask : withTokens(mask.slice(), others, true))
  }

  #afterCall (): Permit {
    const { calls, eosTokens, masks } = this.#rules
    const { gapNewlines, seen } = this.#parser
    if (seen.has(ANSWER_CLOSE)) return oneStep(masks.only(eosTokens))
    const tags = [...(calls?.parallel === true ? [CALL_OPEN] : []), ...(seen.has(ANSWER_OPEN) ? [ANSWER_CLOSE] : [])]
    return this.#choose([...tags, ...(gapNewlines === 0 && tags.length > 0 ? ['\n'] : [])], eosTokens)
  }

  /** One of the fixed texts, or one of the tokens. */
  #choose (texts: readonly string[], tokens: readonly number[] = []): Permit {
    const { masks } = this.#rules
    const written = this.#parser.partialTag.trimStart()
    if (texts.includes(`${written}>`)) return oneStep(masks.ending(written, this.#forbiddenText(false)))
    const nextAfter = (start: string): number[] => texts.flatMap(text => masks.nextOf(text, start) ?? [])
    const onward = written === '' ? [] : nextAfter(written)
    return oneStep(masks.only(onward.length > 0 ? onward : [...nextAfter(''), ...tokens]))
  }
}
