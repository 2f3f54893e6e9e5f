// Builds, checks and times the CUDA back end in an unpacked archive, and writes a report. See docs/gpu.md.
import { spawnSync } from 'node:child_process'
import { existsSync, renameSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { resolve } from 'node:path'
import { Argument, InvalidArgumentError, program } from 'commander'
import pMap from 'p-map'
import { build, findTool } from './build.mjs'
import { KIT_MODEL } from './checks.mjs'
import { parts } from './parts.mjs'
import { built, node } from './processes.mjs'
import { Report } from './report.mjs'
import { sourceHash } from './source-hash.mjs'
import { FIGURES } from '../../bench/gpu/timings.mjs'

// With unpacking and the report, that is under nine minutes.
const USUAL_SECONDS = 525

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
  .addArgument(new Argument('[part]', 'which to run').choices(Object.keys(parts({}))).default('first'))
  .option('--out <dir>', 'where the reports go, each in a folder named after its part', 'gpu-report')
  .option('--model <dir>', 'time this checkpoint (default: the 8B shape with random weights, 18 GB on disk)')
  .option('--only <pattern>', 'run only the checks and timings whose names match', pattern)
  .option('--seconds <n>', 'the time limit of the whole run', seconds, USUAL_SECONDS)
  .option('--rehearse', 'try the harness without a GPU, on the emulated back end and a tiny model', false)
  .parse().opts()
const { rehearse, only } = options
const [partName] = program.processedArgs

function ask (command, ...args) {
  const { status, stdout } = spawnSync(command, args, { encoding: 'utf8' })
  return status === 0 ? stdout.trim() : ''
}

const visible = process.env.CUDA_VISIBLE_DEVICES?.split(',')[0] ?? '0'
const query = ['--query-gpu=name,compute_cap,driver_version,memory.total', '--format=csv,noheader,nounits', `--id=${visible}`]
const [card, capability = '9.0', driver = 'none', memory = 0] = rehearse ? ['emulated'] : ask('nvidia-smi', ...query).split(', ')
const model = options.model ? resolve(options.model) : rehearse ? KIT_MODEL : built('model-8b')
const setting = { capability, rehearse, model, memoryMib: Number(memory) }

const ending = new AbortController()
setTimeout(() => ending.abort(), options.seconds * 1000).unref()
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => ending.abort())
const facts = {
  part: partName,
  date: new Date().toISOString(),
  cuda_sources_sha256: sourceHash(),
  card: card || 'none',
  driver,
  nvcc: /V([\d.]+)/.exec(ask(findTool('nvcc') ?? 'nvcc', '--version'))?.[1] ?? 'none',
  cores: availableParallelism(),
  model: options.model ?? (rehearse ? 'the conformance checkpoint' : 'the 8B shape, random weights'),
  ...only && { only: only.source }
}
const report = new Report({ folder: resolve(options.out, partName), facts, figures: FIGURES, signal: ending.signal, rehearse })

async function runSteps (steps, seconds, concurrency) {
  const results = await pMap(steps, ([name, work]) => report.step(name, seconds, step => work(step, setting)), { concurrency })
  return results.every(Boolean)
}

/** Under another name until it is whole, so that a run cut short leaves nothing for the next to trust. */
async function writeModel (step) {
  await node(step, ['bench/make-checkpoint.mjs', '8b', `${model}.part`])
  renameSync(`${model}.part`, model)
}

const { builds, stages } = parts(setting)[partName]
const preparation = {
  build: step => build(step, builds.filter(name => name !== 'model'), setting),
  ...!card && { 'find a GPU': () => Promise.reject(new Error('nvidia-smi shows none. --rehearse runs without one')) },
  ...card && builds.includes('model') && model === built('model-8b') && !existsSync(model) && { 'write the model': writeModel }
}
if (await runSteps(Object.entries(preparation), options.seconds, Infinity)) {
  for (const { together, seconds, steps } of stages) {
    // A check is a process or two that is mostly busy on the host.
    const concurrency = together && !rehearse ? facts.cores + 1 : 1
    await runSteps(steps.filter(([name]) => only?.test(name) ?? true), seconds * Math.max(1, options.seconds / USUAL_SECONDS), concurrency)
  }
}
console.log(`\n${report.markdown()}\nWritten to ${report.folder}`)
process.exitCode = report.passed ? 0 : 1
