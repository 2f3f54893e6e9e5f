import { wasCutOff } from '../answers.ts'
import type { ServerIdentity } from '../client.ts'
import { countErrors, groupBy, mapGroups, mean, spread, type Spread } from '../statistics.ts'
import { MODES, type Mode } from '../wire.ts'
import type { Benchmark } from './benchmarks.ts'
import { keyOf } from './grading.ts'
import type { Graded, Score } from './scoring.ts'
import type { Variant } from './variants.ts'

export interface Reply {
  prediction: string
  reasoning: string | null
  reasoning_mode: Mode
  latent_length: number
  finish_reason: string | null
  prompt_tokens: number | null
  completion_tokens: number | null
}

/** A failed question is wrong and has an error. It has a reply too if it was the judge that failed. */
export interface Outcome extends Graded { variant: Variant, reply?: Reply, error?: string, unverified?: true }

export interface Tally {
  questions: number
  correct: number
  failed: number
  accuracy: number
  modes: Record<Mode, number>
  mean_latent_length: number
  mean_completion_tokens: number
}

export interface VariantSummary extends Variant, Tally, Score {
  cut_short: number
  /** Replies that were stored before the server had a fingerprint. */
  unverified: number
  /** Questions that this variant gets right and the first does not, and the reverse. */
  gained: number
  lost: number
  errors: Record<string, number>
  /** Over the replies that took any latent step. */
  latent_length: Spread | null
  categories: Record<string, Tally>
  by_mode: Record<string, Tally>
}

interface Provenance {
  file: string
  server: ServerIdentity
  judge: ServerIdentity | null
  paper_accuracy: number | null
  settings: object
}

/** The top level describes the first variant. */
export interface EvalSummary extends VariantSummary, Provenance {
  format_version: 1
  benchmark: string
  sweep: VariantSummary[]
}

const CATEGORY_COLUMNS = ['category', 'subject', 'problem_version', 'knowledge concept']

export function summarise (outcomes: Outcome[], benchmark: Benchmark, provenance: Provenance): EvalSummary {
  const runs = [...groupBy(outcomes, ({ variant }) => variant)]
  const baseline = runs[0]?.[1] ?? []
  const sweep = runs.map(([variant, own]): VariantSummary => ({
    ...variant,
    ...tally(own),
    ...benchmark.score(own),
    cut_short: own.filter(({ reply }) => wasCutOff(reply?.finish_reason)).length,
    unverified: own.filter(({ unverified }) => unverified).length,
    gained: own.filter(({ correct }, i) => correct && !baseline[i]?.correct).length,
    lost: own.filter(({ correct }, i) => !correct && baseline[i]?.correct).length,
    errors: countErrors(own),
    latent_length: spread(own.flatMap(({ reply }) => reply?.latent_length || [])),
    categories: mapGroups(groupBy(own, categoryOf), tally),
    by_mode: mapGroups(groupBy(own, ({ reply }) => reply?.reasoning_mode), tally)
  }))
  return { format_version: 1, benchmark: benchmark.name, ...sweep[0] as VariantSummary, ...provenance, sweep }
}

function tally (outcomes: Outcome[]): Tally {
  const replies = outcomes.flatMap(({ reply }) => reply ?? [])
  const correct = outcomes.filter((outcome) => outcome.correct).length
  const modes = MODES.map((mode) => [mode, replies.filter((reply) => reply.reasoning_mode === mode).length])
  return {
    questions: outcomes.length,
    correct,
    failed: outcomes.filter(({ error }) => error !== undefined).length,
    accuracy: correct / outcomes.length,
    modes: Object.fromEntries(modes),
    mean_latent_length: mean(replies.map((reply) => reply.latent_length)),
    mean_completion_tokens: mean(replies.flatMap((reply) => reply.completion_tokens ?? []))
  }
}

function categoryOf ({ question: { cells } }: Outcome): string | undefined {
  return CATEGORY_COLUMNS.map((column) => cells.get(column)).find(Boolean)
}

export function resultLine (outcome: Outcome): object {
  const { question, variant, correct, error, unverified, reply } = outcome
  return {
    index: question.index,
    variant: variant.name,
    category: categoryOf(outcome),
    question: question.text,
    answer: keyOf(question),
    correct,
    error,
    unverified,
    ...reply
  }
}
