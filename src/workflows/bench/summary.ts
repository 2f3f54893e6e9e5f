import type { ServerIdentity } from '../client.ts'
import { countErrors, groupBy, largest, mapGroups, mean, spread, sum, type Spread } from '../statistics.ts'
import type { Load } from './arrivals.ts'
import type { Sample } from './measure.ts'
import type { WorkloadOptions } from './workload.ts'

export const LATENCIES = {
  first_token_ms: 'First token',
  first_output_ms: 'First output',
  per_token_ms: 'Per token',
  longest_pause_ms: 'Longest pause',
  total_ms: 'Total',
  send_delay_ms: 'Send delay'
} as const
export type Latency = keyof typeof LATENCIES
export type Targets = Partial<Record<Latency, number>>

export interface GroupSummary {
  requests: number
  mean_completion_tokens: number
  mean_latent_length: number
  first_token_ms: Spread | null
  per_token_ms: Spread | null
  total_ms: Spread | null
}

export interface RunSummary extends Load, Record<Latency, Spread | null> {
  requests: number
  completed: number
  failed: number
  errors: Record<string, number>
  duration_s: number
  requests_per_s: number
  completion_tokens_per_s: number
  prompt_tokens_per_s: number
  goodput: { requests_per_s: number, share: number } | null
  tokens: { prompt: number, cached: number, completion: number, latent: number, estimated: boolean }
  by_mode: Record<string, GroupSummary>
  by_latent_length: Record<string, GroupSummary>
  samples: Sample[]
}

export interface BenchResult {
  format_version: 1
  started: string
  server: ServerIdentity
  settings: WorkloadOptions & { requests: number, warmup: number, targets: Targets }
  runs: RunSummary[]
}

type Count = 'prompt_tokens' | 'cached_tokens' | 'completion_tokens' | 'latent_length'

/** One figure from each request that succeeded and has it. */
export function figuresOf (samples: Sample[], name: Latency | Count): number[] {
  return samples.flatMap((sample) => sample.error === undefined ? sample[name] ?? [] : [])
}

export function summarise (load: Load, samples: Sample[], targets: Targets): RunSummary {
  const completed = samples.filter(({ error }) => error === undefined)
  const seconds = largest(samples.map((sample) => sample.due_ms + sample.total_ms)) / 1000
  const total = (name: Count): number => sum(figuresOf(samples, name))
  const limits = Object.entries(targets).filter(([, limit]) => limit !== undefined) as Array<[Latency, number]>
  const good = completed.filter((sample) => limits.every(([name, limit]) => (sample[name] ?? 0) <= limit)).length
  const latencies = Object.keys(LATENCIES).map((name) => [name, spread(figuresOf(samples, name as Latency))])
  const byLength = completed.toSorted((a, b) => (a.latent_length ?? 0) - (b.latent_length ?? 0))
  return {
    ...load,
    requests: samples.length,
    completed: completed.length,
    failed: samples.length - completed.length,
    errors: countErrors(samples),
    duration_s: seconds,
    requests_per_s: completed.length / seconds,
    completion_tokens_per_s: total('completion_tokens') / seconds,
    prompt_tokens_per_s: total('prompt_tokens') / seconds,
    goodput: limits.length > 0 ? { requests_per_s: good / seconds, share: good / samples.length } : null,
    tokens: {
      prompt: total('prompt_tokens'),
      cached: total('cached_tokens'),
      completion: total('completion_tokens'),
      latent: total('latent_length'),
      estimated: completed.some((sample) => sample.tokens_estimated)
    },
    ...Object.fromEntries(latencies) as Record<Latency, Spread | null>,
    by_mode: mapGroups(groupBy(byLength, (sample) => sample.reasoning_mode), summariseGroup),
    by_latent_length: mapGroups(groupBy(byLength, (sample) => lengthBand(sample.latent_length)), summariseGroup),
    samples
  }
}

function summariseGroup (samples: Sample[]): GroupSummary {
  return {
    requests: samples.length,
    mean_completion_tokens: mean(figuresOf(samples, 'completion_tokens')),
    mean_latent_length: mean(figuresOf(samples, 'latent_length')),
    first_token_ms: spread(figuresOf(samples, 'first_token_ms')),
    per_token_ms: spread(figuresOf(samples, 'per_token_ms')),
    total_ms: spread(figuresOf(samples, 'total_ms'))
  }
}

/** 0, 1-4, 5-8, 9-16 and so on. */
function lengthBand (length: number | undefined): string | undefined {
  if (!length) return length?.toString()
  const top = 2 ** Math.ceil(Math.log2(length))
  return top <= 4 ? '1-4' : `${top / 2 + 1}-${top}`
}
