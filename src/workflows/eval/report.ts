import { latentLengthChart, modeChart, shareChart } from '../report/charts.ts'
import { page, plots, tablesAsHtml } from '../report/page.ts'
import { errorTable, figure, percent, tablesAsText, type Table } from '../report/table.ts'
import { MODES } from '../wire.ts'
import { keyOf } from './grading.ts'
import type { EvalSummary, Outcome, Tally } from './summary.ts'

const MISSES_SHOWN = 50
const MOST_CATEGORY_COLUMNS = 12
const LONGEST_CELL = 120

export function evalText (summary: EvalSummary): string {
  return `${summary.file}: ${description(summary)}\n\n${tablesAsText([...headline(summary), ...breakdown(summary)])}`
}

export function evalPage (summary: EvalSummary, outcomes: Outcome[]): string {
  const { sweep, name } = summary
  const first = outcomes.filter(({ variant }) => variant.name === name)
  const categories = Object.entries(summary.categories)
  const variants = sweep.length > 1 ? sweep : []
  const suffix = sweep.length > 1 ? ` (${name})` : ''
  const groups: Array<[string, Tally]> = [['All questions', summary], ...categories]
  return page(`${summary.file} on ${summary.server.model}`, description(summary), [
    tablesAsHtml(headline(summary)),
    plots([
      shareChart('Accuracy by setting', variants.map((variant) => [variant.name, [variant.accuracy]])),
      modeChart('Reasoning modes by setting', variants.map((variant) => [variant.name, variant.modes])),
      shareChart(`Accuracy by category${suffix}`,
        groups.map(([label, { correct, questions }]) => [label, [correct / questions]])),
      modeChart(`Reasoning modes${suffix}`, groups.map(([label, { modes }]) => [label, modes])),
      latentLengthChart(`Latent lengths${suffix}`, first.flatMap(({ reply }) => reply?.latent_length ?? []))
    ]),
    tablesAsHtml([...breakdown(summary), missTable(first)])
  ], summary.settings)
}

function description ({ benchmark, server, judge }: EvalSummary): string {
  return `${server.model} at ${server.url}, ${benchmark} rules, ${judge ? `judged by ${judge.model}` : 'no judge'}`
}

function headline (summary: EvalSummary): Table[] {
  const { sweep, paper_accuracy: paper } = summary
  const errors: Record<string, number> = Object.create(null)
  for (const [cause, count] of sweep.flatMap((variant) => Object.entries(variant.errors))) {
    errors[cause] = (errors[cause] ?? 0) + count
  }
  return [{
    title: `Score (${summary.name})`,
    head: ['', 'This run', ...paper === null ? [] : ['Paper, SwimBird-8B']],
    rows: [
      [summary.metric, percent(summary.accuracy), ...paper === null ? [] : [percent(paper)]],
      ...Object.entries(summary.other_metrics).map(([metric, value]) => [metric, percent(value)]),
      ['right', `${summary.correct} of ${summary.questions}`],
      ['failed, and counted wrong', figure(summary.failed)],
      ['cut short by the token limit', figure(summary.cut_short)],
      ...summary.unverified > 0 ? [['stored with no fingerprint, so their weights are unchecked', figure(summary.unverified)]] : []
    ]
  }, {
    title: 'Sweep (gained and lost are against the first row)',
    head: ['Setting', ...TALLY_HEAD, 'Gained', 'Lost'],
    rows: sweep.length === 1
      ? []
      : sweep.map((row) => [row.name, ...tallyCells(row), figure(row.gained), figure(row.lost)])
  }, sweepByCategory(summary), errorTable(errors)]
}

/** Where a forced mode helps and where it hurts. */
function sweepByCategory ({ sweep, categories }: EvalSummary): Table {
  const names = Object.keys(categories)
  const fits = sweep.length > 1 && names.length > 1 && names.length <= MOST_CATEGORY_COLUMNS
  return {
    title: 'Sweep by category',
    head: ['Setting', ...names],
    rows: fits ? sweep.map((row) => [row.name, ...names.map((name) => percent(row.categories[name]?.accuracy))]) : []
  }
}

const TALLY_HEAD = ['Questions', 'Accuracy', 'Failed', 'Text', 'Vision', 'Interleaved', 'Mean latent', 'Mean steps']

function tallyCells (tally: Tally): string[] {
  const counts = [tally.failed, ...MODES.map((mode) => tally.modes[mode])]
  return [
    figure(tally.questions),
    percent(tally.accuracy),
    ...[...counts, tally.mean_latent_length, tally.mean_completion_tokens].map(figure)
  ]
}

function breakdown ({ name, categories, by_mode: byMode }: EvalSummary): Table[] {
  return Object.entries({ category: categories, mode: byMode }).map(([kind, groups]) => ({
    title: `By ${kind} (${name})`,
    head: ['', ...TALLY_HEAD],
    rows: Object.entries(groups).map(([label, tally]) => [label, ...tallyCells(tally)])
  }))
}

function missTable (outcomes: Outcome[]): Table {
  const misses = outcomes.filter(({ correct }) => !correct)
  const clip = (text: string): string => text.length > LONGEST_CELL ? `${text.slice(0, LONGEST_CELL)}…` : text
  return {
    title: misses.length > MISSES_SHOWN ? `The first ${MISSES_SHOWN} of ${misses.length} misses` : 'Misses',
    head: ['Question', 'Index', 'Key', 'Reply', 'Mode'],
    rows: misses.slice(0, MISSES_SHOWN).map(({ question, reply, error }) => [
      question.text, question.index, keyOf(question), error ? `Failed: ${error}` : reply?.prediction ?? '',
      reply?.reasoning_mode ?? ''
    ].map(clip))
  }
}
