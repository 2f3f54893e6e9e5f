import { randomInt } from 'node:crypto'
import { mkdir } from 'node:fs/promises'
import { join } from 'node:path'
import { pMapIterable } from 'p-map'
import { Client, type Endpoint } from '../client.ts'
import { pageName, prettyJson, publish, writeWhole } from '../output.ts'
import { withProgress } from '../progress.ts'
import { drive, type Load } from './arrivals.ts'
import { measure, type Sample } from './measure.ts'
import { benchPage, loadName } from './report.ts'
import { Spool } from './spool.ts'
import { summarise, type BenchResult, type Targets } from './summary.ts'
import { withWorkload, type Workload, type WorkloadOptions } from './workload.ts'

export interface BenchOptions {
  endpoint: Endpoint
  workload: Omit<WorkloadOptions, 'seed'>
  requests: number
  warmup: number
  concurrency?: number[]
  rate?: number[]
  targets: Targets
  seed?: number
  out?: string
  progress?: NodeJS.WritableStream
}

const BODIES_MADE_AT_ONCE = 4

export async function runBench (options: BenchOptions): Promise<BenchResult> {
  // A fresh seed by default: with a fixed one, a second run would find its images in the server's cache.
  const { requests, warmup, targets, out, progress, seed = randomInt(2 ** 31) } = options
  if (out !== undefined) await mkdir(out, { recursive: true })
  const client = await Client.connect(options.endpoint)
  const settings = { ...options.workload, seed, requests, warmup, targets }
  const result: BenchResult =
    { format_version: 1, started: new Date().toISOString(), server: client.server, settings, runs: [] }

  await withWorkload(client, settings, async (workload) => {
    const runner = { client, workload, seed, progress }
    for (const [i, load] of loadsOf(options).entries()) {
      const first = i * (warmup + requests)
      await runLoad(runner, 'Warming up', { concurrency: load.concurrency ?? 1, rate: null }, first, warmup)
      const samples = await runLoad(runner, loadName(load), load, first + warmup, requests)
      result.runs.push(summarise(load, samples, targets))
      if (out === undefined) continue
      const files = { 'bench.json': prettyJson(result), [await pageName(out, 'bench')]: benchPage(result) }
      if (i === 0) await publish(out, files, progress)
      else for (const [name, content] of Object.entries(files)) await writeWhole(join(out, name), content)
    }
  })
  return result
}

function loadsOf ({ concurrency, rate }: BenchOptions): Load[] {
  if (rate === undefined) return (concurrency ?? [1]).map((clients) => ({ concurrency: clients, rate: null }))
  return (concurrency ?? [null]).flatMap((cap) => rate.map((perSecond) => ({ concurrency: cap, rate: perSecond })))
}

interface Runner { client: Client, workload: Workload, seed: number, progress?: NodeJS.WritableStream }

async function runLoad (runner: Runner, label: string, load: Load, first: number, count: number): Promise<Sample[]> {
  const { client, workload, seed, progress } = runner
  const spool = await Spool.create()
  try {
    await withProgress(progress, 'Making requests', count, async (tick) => {
      const serials = Array.from({ length: count }, (_, i) => first + i)
      for await (const body of pMapIterable(serials, workload, { concurrency: BODIES_MADE_AT_ONCE })) {
        await spool.append(body)
        tick()
      }
    })
    return await withProgress(progress, label, count, (tick) => drive(load, {
      count,
      seed,
      read: (index) => spool.read(index),
      async send (body, dueAt, startedAt) {
        const sample = await measure(client, body, dueAt, startedAt)
        tick(sample.error !== undefined)
        return sample
      }
    }))
  } finally {
    await spool.close()
  }
}
