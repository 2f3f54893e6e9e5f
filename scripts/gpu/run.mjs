// Builds, checks and times the CUDA back end in an unpacked archive, and writes a report. See docs/gpu.md.
import { spawnSync } from 'node:child_process'
import { availableParallelism } from 'node:os'
import { resolve } from 'node:path'
import { InvalidArgumentError, program } from 'commander'
import pMap from 'p-map'
import { build, findTool } from './build.mjs'
import { checks, KIT_MODEL } from './checks.mjs'
import { built, node } from './processes.mjs'
import { Report } from './report.mjs'
import { sourceHash } from './source-hash.mjs'
import { FIGURES, timings } from './timings.mjs'

function seconds (text) {
  if (!/^[1-9]\d{0,4}$/.test(text)) throw new InvalidArgumentError('Give a whole number from 1 to 99999.')
  return Number(text)
}

function pattern (text) {
  try {
    return new RegExp(text)
  } catch (error) {
    throw new InvalidArgumentError(error.message)
  }
}

const options = program.name('run.sh')
  .option('--out <dir>', 'where the report goes', 'gpu-report')
  .option('--model <dir>', 'time this checkpoint (default: the 8B shape with random weights, 18 GB on disk)')
  .option('--only <pattern>', 'run only the checks and timings whose names match', pattern)
  .option('--seconds <n>', 'the time limit of the whole run', seconds, 570)
  .option('--no-build', 'use what an earlier run built')
  .option('--rehearse', 'try the harness without a GPU, on the emulated back end and a tiny model', false)
  .parse().opts()
const { rehearse, only } = options

function ask (command, ...args) {
  const { status, stdout } = spawnSync(command, args, { encoding: 'utf8' })
  return status === 0 ? stdout.trim() : ''
}

const visible = process.env.CUDA_VISIBLE_DEVICES?.split(',')[0] ?? '0'
const query = ['--query-gpu=name,compute_cap,driver_version,memory.total', '--format=csv,noheader,nounits', `--id=${visible}`]
const [card, capability = '9.0', driver = 'none', memory = 0] = rehearse ? ['emulated'] : ask('nvidia-smi', ...query).split(', ')
const model = options.model ? resolve(options.model) : rehearse ? KIT_MODEL : built('model-8b')
const setting = { capability, hopper: capability === '9.0', hasFp8: Number(capability) >= 8.9, rehearse, model, memoryMib: Number(memory) }

const ending = new AbortController()
setTimeout(() => ending.abort(), options.seconds * 1000).unref()
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => ending.abort())
const facts = {
  date: new Date().toISOString(),
  cuda_sources_sha256: sourceHash(),
  card: card || 'none',
  driver,
  nvcc: /V([\d.]+)/.exec(ask(findTool('nvcc') ?? 'nvcc', '--version'))?.[1] ?? 'none',
  cores: availableParallelism(),
  model: options.model ?? (rehearse ? 'the conformance checkpoint' : 'the 8B shape, random weights'),
  ...only && { only: only.source }
}
const report = new Report({ folder: resolve(options.out), facts, figures: FIGURES, signal: ending.signal, rehearse })

/** Each step may take `share` of the whole time, so that one that hangs does not cost the rest. */
async function runSteps (steps, share, concurrency) {
  const results = await pMap(steps, ([name, work]) => report.step(name, options.seconds * share, work), { concurrency })
  return results.every(Boolean)
}

const preparation = {
  ...options.build && { build: step => build(step, setting) },
  ...!card && { 'find a GPU': () => Promise.reject(new Error('nvidia-smi shows none. --rehearse runs without one')) },
  ...card && options.build && model === built('model-8b') && { 'write the model': step => node(step, ['bench/make-checkpoint.mjs', '8b', model]) }
}
const chosen = steps => Object.entries(steps).filter(([name]) => only?.test(name) ?? true)
if (await runSteps(Object.entries(preparation), 1, Infinity)) {
  // Each check is a process or two that is mostly busy on the host.
  await runSteps(chosen(checks(setting)), 0.3, rehearse ? 1 : facts.cores + 1)
  await runSteps(chosen(timings(setting)), 0.2, 1)
}
console.log(`\n${report.markdown()}\nWritten to ${report.folder}`)
process.exitCode = report.passed ? 0 : 1
