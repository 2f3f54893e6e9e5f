import { BENCH_TITLE } from '../output.ts'
import { latentLengthChart, modeChart, xyChart, type Series } from '../report/charts.ts'
import { page, plots, tablesAsHtml, type Markup } from '../report/page.ts'
import { errorTable, figure, percent, tablesAsText, type Table } from '../report/table.ts'
import { ascending, countErrors, groupBy, quantile } from '../statistics.ts'
import type { Load } from './arrivals.ts'
import { figuresOf, LATENCIES, type BenchResult, type GroupSummary, type Latency, type RunSummary } from './summary.ts'

const HEADLINE_LATENCIES = ['first_token_ms', 'per_token_ms', 'total_ms'] as const
const PERCENTILES = ['mean', 'p50', 'p90', 'p95', 'p99', 'max'] as const
const MOST_DOTS = 2000

export function loadName ({ concurrency, rate }: Load): string {
  if (rate === null) return `${concurrency} at once`
  return concurrency === null ? `${rate}/s` : `${rate}/s, at most ${concurrency}`
}

export function benchText ({ server, runs }: BenchResult): string {
  return `${server.model} at ${server.url}\n\n${tablesAsText([...overview(runs), ...runs.flatMap(details)])}`
}

export function benchPage ({ server, started, settings, runs }: BenchResult): string {
  const samples = runs.flatMap((run) => run.samples)
  const modeCounts = (run: RunSummary): Record<string, number> =>
    Object.fromEntries(Object.entries(run.by_mode).map(([mode, { requests }]) => [mode, requests]))
  return page(`${BENCH_TITLE} ${server.model}`, `${server.url}, ${started}`, [
    tablesAsHtml(overview(runs)),
    plots([
      ...runs.length > 1 ? sweepCharts(runs) : [],
      ...HEADLINE_LATENCIES.map((name) => distributionChart(runs, name)),
      timelineChart(runs),
      modeChart('Reasoning modes', runs.map((run) => [loadName(run), modeCounts(run)])),
      latentLengthChart(runs.length > 1 ? 'Latent lengths, all loads' : 'Latent lengths', figuresOf(samples, 'latent_length'))
    ]),
    tablesAsHtml(runs.flatMap(details))
  ], settings)
}

function overview (runs: RunSummary[]): Table[] {
  const estimated = runs.some(({ tokens }) => tokens.estimated)
  return [{
    title: 'Throughput',
    head: ['Load', 'Done', 'Failed', 'Seconds', 'Requests/s', 'Tokens/s', 'Goodput/s', 'On target'],
    rows: runs.map((run) => [
      loadName(run),
      ...[run.completed, run.failed, run.duration_s, run.requests_per_s, run.completion_tokens_per_s].map(figure),
      figure(run.goodput?.requests_per_s),
      percent(run.goodput?.share)
    ])
  }, {
    title: `Tokens in a mean request${estimated ? ' (the server sent no usage, so chunks were counted)' : ''}`,
    head: ['Load', 'Prompt', 'Cached', 'Generated', 'Latent'],
    rows: runs.map(({ tokens, completed, ...load }) => [
      loadName(load),
      ...[tokens.prompt, tokens.cached, tokens.completion, tokens.latent].map((count) => figure(count / completed))
    ])
  }, errorTable(countErrors(runs.flatMap((run) => run.samples)))]
}

function details (run: RunSummary): Table[] {
  const groupRows = (groups: Record<string, GroupSummary>, prefix = ''): string[][] =>
    Object.entries(groups).map(([name, group]) => [
      prefix + name,
      ...[group.requests, group.mean_completion_tokens, group.mean_latent_length].map(figure),
      ...HEADLINE_LATENCIES.map((latency) => figure(group[latency]?.p50))
    ])
  return [{
    title: `Latency in ms, ${loadName(run)}`,
    head: ['', ...PERCENTILES],
    rows: Object.entries(LATENCIES).flatMap(([name, label]) => {
      const latency = run[name as Latency]
      return latency ? [[label, ...PERCENTILES.map((percentile) => figure(latency[percentile]))]] : []
    })
  }, {
    title: `By mode and latent length, ${loadName(run)} (mean tokens, median ms)`,
    head: ['', 'Requests', 'Generated', 'Latent', ...HEADLINE_LATENCIES.map((name) => LATENCIES[name])],
    rows: [...groupRows(run.by_mode), ...groupRows(run.by_latent_length, 'latent ')]
  }]
}

function sweepCharts (runs: RunSummary[]): Markup[] {
  const ratesSwept = new Set(runs.map((run) => run.rate)).size > 1
  const x = ratesSwept ? 'Offered requests/s' : 'Concurrency'
  const families = [...groupBy(runs, (run) => ratesSwept ? run.concurrency : null)]
  type Figures = Record<string, (run: RunSummary) => number | undefined>
  const curves = (figures: Figures): Series[] =>
    families.flatMap(([cap, family]) => Object.entries(figures).map(([name, valueOf]) => ({
      name: families.length > 1 ? `${name}, at most ${cap}` : name,
      points: family
        .map((run): [number, number] => [(ratesSwept ? run.rate : run.concurrency) ?? NaN, valueOf(run) ?? NaN])
        .sort(([a], [b]) => a - b)
    })))
  return [
    xyChart({ title: 'Throughput under load', x, y: 'Requests/s' }, curves({
      completed: (run) => run.requests_per_s,
      ...runs[0]?.goodput && { 'on target': (run) => run.goodput?.requests_per_s }
    })),
    ...HEADLINE_LATENCIES.map((name) => xyChart({ title: `${LATENCIES[name]} under load`, x, y: 'ms' },
      curves({ p50: (run) => run[name]?.p50, p90: (run) => run[name]?.p90, p99: (run) => run[name]?.p99 })))
  ]
}

function distributionChart (runs: RunSummary[], name: Latency): Markup {
  return xyChart({ title: `${LATENCIES[name]} by percentile`, x: 'Percentile', y: 'ms' }, runs.map((run) => {
    const sorted = ascending(figuresOf(run.samples, name))
    return { name: loadName(run), points: Array.from({ length: 101 }, (_, i) => [i, quantile(sorted, i / 100)]) }
  }), { dots: false })
}

function timelineChart (runs: RunSummary[]): Markup {
  return xyChart({ title: 'First token through the run', x: 'Due at (s)', y: 'ms' }, runs.map((run) => {
    const stride = Math.ceil(run.samples.length / MOST_DOTS)
    const shown = run.samples.filter((_, i) => i % stride === 0)
    return { name: loadName(run), points: shown.map((sample) => [sample.due_ms / 1000, sample.first_token_ms ?? NaN]) }
  }), { lines: false })
}
