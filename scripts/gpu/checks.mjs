// Whether the back end is right on the device. Each check is a step for parts.mjs: `[name, work]`.
import { deepStrictEqual } from 'node:assert'
import { readFileSync } from 'node:fs'
import { findTool } from './build.mjs'
import { drift, forcedLogprobs, inlineImage } from './drift.mjs'
import { built, CLI, complete, node, run, withServer } from './processes.mjs'
import { Skipped } from './report.mjs'
import { root } from './source-hash.mjs'

const KIT = 'test/fixtures/conformance'
export const KIT_MODEL = `${root}/${KIT}/checkpoint`
export const KIT_PHOTO = `${root}/${KIT}/images/large.jpg`
const SMALL_POOL = ['--kv-cache-tokens', '8192', '--threads', '4']

const lastLines = (text, count) => text.trim().split('\n').slice(-count).join('; ')

async function runSuite (step, filter, wrapper = []) {
  const [command, ...args] = [...wrapper, built('ops_test'), '--gtest_brief=1', `--gtest_filter=${filter}`]
  const [, passed] = /PASSED {2}\] (\d+)/.exec(await run(step, command, args))
  if (passed === '0') throw new Error('no test ran')
  return `${passed} tests`
}

export const operations = target => [`operations ${target}`, step => runSuite(step, `*/${target}`)]

export const sanitized = (tool, target) => [`${tool} ${target}`, step => {
  const sanitizer = findTool('compute-sanitizer')
  if (!sanitizer || step.rehearse) throw new Skipped('it needs compute-sanitizer and a GPU')
  // Only our kernels are instrumented: cuBLASLt's would take most of the time.
  const flags = ['--tool', tool, '--error-exitcode', '1', '--kernel-name', 'kns=swimbird', '--report-api-errors', 'no']
  return runSuite(step, `*/${target}-*FullSize*`, [sanitizer, ...flags])
}]

export const selfCheck = flags => [['swimbird check', ...flags].join(' '), async step => {
  // The emulator is too slow for the 8B model's dimensions.
  const dimensions = step.rehearse ? ['--model', KIT_MODEL] : []
  return lastLines(await node(step, [CLI, 'check', '--device', 'cuda', ...dimensions, ...flags]), 1)
}]

export const conformance = flags => [['conformance', ...flags].join(' '), step =>
  withServer(step, KIT_MODEL, [...SMALL_POOL, ...flags], async url => lastLines(await node(step, [`${KIT}/check.mjs`, '--url', url]), 2))]

export const videoConformance = ['conformance with video', step => {
  if (!findTool('ffmpeg')) throw new Skipped('it needs ffmpeg')
  return withServer(step, KIT_MODEL, SMALL_POOL, async url =>
    lastLines(await node(step, [`${KIT}/check.mjs`, '--url', url, '--kit', 'test/fixtures/video']), 2))
}]

export const graphAgainstEager = ['graph against eager', async step => {
  const inline = (key, value) => key === 'url' ? inlineImage(`${root}/${KIT}/${value}`) : value
  const cases = JSON.parse(readFileSync(`${root}/${KIT}/cases.json`, 'utf8'), inline)
  const replies = flags => withServer(step, KIT_MODEL, [...SMALL_POOL, ...flags], async url => {
    const choices = []
    for (const { request } of cases) {
      const response = await complete(step, url, { temperature: 0, ...request, logprobs: true, return_latents: true })
      choices.push((await response.json()).choices)
    }
    return choices
  })
  deepStrictEqual(await replies([]), await replies(['--cuda-tuning', 'eager']))
  return `${cases.length} replies have the same log-probabilities and latent vectors, bit for bit`
}]

/** Inputs rounded as the weights are add at most as much error again, in squares: √2 times the drift. */
export const fp8Inputs = ['FP8 inputs against FP8 weights', async step => {
  const logprobs = (...flags) => withServer(step, KIT_MODEL, [...SMALL_POOL, ...flags], url => forcedLogprobs(step, url, KIT_PHOTO))
  const exact = await logprobs()
  const weights = drift(await logprobs('--quantization', 'fp8'), exact)
  const inputs = drift(await logprobs('--quantization', 'fp8', '--cuda-tuning', 'fp8-inputs'), exact)
  const detail = `${weights.toFixed(3)} nats from bf16 with FP8 weights, and ${inputs.toFixed(3)} with FP8 inputs too`
  if (inputs === weights || !(inputs < 2 * weights)) throw new Error(detail)
  return detail
}]

export async function requireTransformers (step) {
  await run(step, 'python3', ['-c', 'import torch, transformers']).catch(() => {
    throw new Skipped('python3 lacks torch or transformers')
  })
}

const MIB_FOR_BOTH_MODELS = 75_000

export const againstTransformers = ['logits against transformers', async (step, { model, memoryMib }) => {
  await requireTransformers(step)
  // The rehearsal's tiny model soon opens long spans, in which any bf16 run drifts a nat from float32.
  const steps = step.rehearse ? 4 : 16
  return withServer(step, model, SMALL_POOL, async url => lastLines(await run(step, 'python3', [
    'test/checkpoint/compare-transformers.py', model, KIT_PHOTO, '--url', url, '--max-tokens', String(steps),
    '--device', memoryMib >= MIB_FOR_BOTH_MODELS ? 'cuda' : 'cpu'
  ]), 2))
}]
