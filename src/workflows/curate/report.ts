import { errorTable, tablesAsText, type Table } from '../report/table.ts'
import { countErrors, groupBy } from '../statistics.ts'
import { MODES } from '../wire.ts'
import type { Curated, Decided } from './run.ts'

type Columns = Record<string, ReadonlyArray<Decided['outcome']>>

const KEPT: Columns =
  { 'All modes': MODES, 'Text only': ['text'], 'Vision only': ['vision'], Interleaved: ['interleaved'] }
const LEFT_OUT: Columns = {
  'Already solved': ['easy'],
  'Hint hurts': ['hint_hurts'],
  'Not sampled': ['not_sampled'],
  'Cut off': ['cut_off'],
  Failed: ['failed']
}

/** Counts by source, laid out as the paper's Table 1. */
export function curateText ({ decided, model, judge, path }: Curated): string {
  const sources = [...groupBy(decided, ({ record }) => record.source), ['Total', decided] as const]
  const table = (title: string, columns: Columns): Table => ({
    title,
    head: ['Source', ...Object.keys(columns)],
    rows: sources.map(([source, own]) => [source, ...Object.values(columns).map((outcomes) =>
      String(own.filter(({ outcome }) => outcomes.includes(outcome)).length))])
  })
  const wordless = decided.filter(({ outcome, record }) => outcome === 'interleaved' && !record.hasReasoningText).length
  const unverified = decided.filter((decision) => decision.unverified).length
  return [
    tablesAsText([
      table(`Kept (model-labelled by ${model}, ${judge ? `judged by ${judge}` : 'exact match'})`, KEPT),
      table('Left out', LEFT_OUT),
      errorTable(countErrors(decided))
    ]),
    ...wordless > 0 ? [`${wordless} interleaved record(s) have no reasoning text, so they train as vision-only.`] : [],
    ...unverified > 0 ? [`${unverified} record(s) rest on answers stored with no fingerprint, so their weights are unchecked.`] : [],
    `The records are in ${path}`
  ].join('\n')
}
