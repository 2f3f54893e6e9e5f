// How fast it is, through HTTP with `swimbird bench`. Each timing is a step for scripts/gpu/parts.mjs: `[name, work]`.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { KIT_PHOTO, requireTransformers } from '../../scripts/gpu/checks.mjs'
import { drift, forcedLogprobs } from '../../scripts/gpu/drift.mjs'
import { built, CLI, complete, node, run, withServer } from '../../scripts/gpu/processes.mjs'

const FULL_SIZE = { photo: '1920x1080', largest: '3584x3584', steps: 256, prompt: 128, load: 48 }
const REHEARSAL = { photo: '96x64', largest: '256x256', steps: 8, prompt: 16, load: 16 }
const SYSTEM = 'Same on both.'
// Random weights would otherwise emit broken UTF-8, which a stream holds back.
const NO_BYTES = { logit_bias: Object.fromEntries(Array.from({ length: 256 }, (_, id) => [id, -100])) }
// In nats. On the test checkpoint, other rounding gives under 0.02 and FP8 about 0.19.
const ROUNDING_DRIFT = 0.1

async function bench (step, url, flags, body = NO_BYTES) {
  const common = ['--url', url, '--json', '--ignore-eos', '--system', SYSTEM, '--extra-body', JSON.stringify(body)]
  const own = Object.entries(flags).flatMap(([name, value]) => [`--${name}`, String(value)])
  return JSON.parse(await node(step, [CLI, 'bench', ...common, ...own])).runs[0]
}

function decode (step, url, { steps, prompt }, concurrency, body) {
  const flags = { images: 0, 'prompt-tokens': prompt, 'max-tokens': steps, concurrency, requests: concurrency, warmup: concurrency }
  return bench(step, url, flags, body)
}

const decodeStep = async (step, url, work, concurrency) => (await decode(step, url, work, concurrency)).per_token_ms.p50

/** A reply that is one span, which is not allowed to close. */
async function latentStep (step, url, work) {
  const { latent_end_id: end } = JSON.parse(readFileSync(join(work.model, 'config.json'), 'utf8'))
  if (end === undefined) return undefined // plain Qwen3-VL
  const body = { reasoning_mode: 'vision', max_latent_tokens: work.steps, logit_bias: { [end]: -100 } }
  const { per_token_ms: perStep, tokens } = await decode(step, url, work, 1, body)
  if (tokens.latent !== work.steps - 1) throw new Error(`only ${tokens.latent} of ${work.steps} steps were latent`)
  return perStep.p50
}

async function firstToken (step, url, size, requests) {
  return (await bench(step, url, { 'image-size': size, 'max-tokens': 1, requests, warmup: 1 })).first_token_ms.p50
}

async function throughput (step, url, { photo, load }) {
  return (await bench(step, url, { 'image-size': photo, 'max-tokens': 64, concurrency: 16, requests: load, warmup: 16 })).requests_per_s
}

/** The longest pause in one stream, from when the largest image is sent until its first token. */
async function longestGap (step, url, { largest }) {
  const { syntheticImage } = await import('../../dist/workflows/bench/synthetic.js')
  const [width, height] = largest.split('x').map(Number)
  const picture = { type: 'image_url', image_url: { url: await syntheticImage({ width, height }, 'jpeg', 'gap') } }
  const ask = (content, fields) => complete(step, url, {
    messages: [{ role: 'system', content: SYSTEM }, { role: 'user', content }], ignore_eos: true, ...NO_BYTES, ...fields
  })
  const stream = (await ask('Count.', { stream: true, max_tokens: 8000 })).body.getReader()
  await stream.read()
  const image = { answered: false }
  const reply = ask([picture, { type: 'text', text: 'Describe it.' }], { max_tokens: 1 })
  reply.catch(() => {}).then(() => { image.answered = true })
  let longest = 0
  do {
    const before = performance.now()
    if ((await stream.read()).done) throw new Error('the stream ended before the image was answered')
    longest = Math.max(longest, performance.now() - before)
  } while (!image.answered)
  await Promise.all([reply, stream.cancel()])
  return longest
}

/** The report's columns, with the project's targets for an H100. */
export const FIGURES = {
  step_ms: { title: 'Step (ms)', target: '5.6; packed 4.4; fp8 3.0', measure: (...args) => decodeStep(...args, 1) },
  latent_step_ms: { title: 'Latent step (ms)', target: 'the same', measure: latentStep },
  step_of_8_ms: { title: 'Step of 8 (ms)', target: 'within 15% of one', measure: (...args) => decodeStep(...args, 8) },
  photo_ms: { title: 'First token, 1080p (ms)', target: '100', measure: (step, url, work) => firstToken(step, url, work.photo, 5) },
  largest_ms: { title: 'First token, 12.8 MP (ms)', target: '1300', measure: (step, url, work) => firstToken(step, url, work.largest, 1) },
  requests_per_s: { title: '1080p, 64 tokens, 16 at once (requests/s)', target: '10', measure: throughput },
  gap_ms: { title: 'Longest gap beside 12.8 MP (ms)', target: '60', measure: longestGap },
  memory_gb: { title: 'Weights and scratch (GB)' },
  drift: { title: 'Drift from the default (nats)' }
}

export const EVERYTHING = Object.keys(FIGURES).filter(name => FIGURES[name].measure)
export const STEPS = ['step_ms', 'step_of_8_ms']
export const OVERALL = [...STEPS, 'photo_ms', 'requests_per_s']

const workOf = ({ rehearse, model }) => ({ ...rehearse ? REHEARSAL : FULL_SIZE, model })

/** The default's log-probabilities, once it has been timed. */
let reference

export const timeServer = (flags, names, mostDrift = ROUNDING_DRIFT) => [`time ${flags.join(' ') || 'default'}`, (step, setting) =>
  withServer(step, setting.model, flags, async (url, { weightBytes, scratchBytes }) => {
    step.figures.memory_gb = (weightBytes + scratchBytes) / 1e9
    const logprobs = await forcedLogprobs(step, url, KIT_PHOTO)
    if (flags.length === 0) reference = logprobs
    else if (reference) step.figures.drift = drift(logprobs, reference)
    for (const name of names) step.figures[name] = await FIGURES[name].measure(step, url, workOf(setting))
    if ('drift' in step.figures && !(step.figures.drift <= mostDrift)) throw new Error(`it drifts by more than ${mostDrift} nats`)
  })]

export const timeKernels = (format, ...tuning) => [`kernels ${format} ${tuning}`.trim(), async step => {
  step.kernels = JSON.parse(await run(step, built('kernel_times'), [format, tuning.join(','), step.rehearse ? 'tiny' : 'full']))
}]

export const timeTransformers = ['time transformers', async (step, setting) => {
  await requireTransformers(step)
  const { model, photo, largest } = workOf(setting)
  Object.assign(step, JSON.parse(await run(step, 'python3', ['bench/gpu/time_transformers.py', model, step.rehearse ? 'cpu' : 'cuda', photo, largest])))
}]
