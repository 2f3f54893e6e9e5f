// What lossy weight formats do to a model's next-token distribution, through the real kernels:
//   node --import tsx bench/format-error.ts CHECKPOINT FORMAT... [--device cuda] [--questions 16] [--tokens 64] [--save FILE]
// The exact model samples replies on the CPU, and each format is made to follow them. --save keeps them, as JSON.
import { readFileSync, writeFileSync } from 'node:fs'
import { parseArgs } from 'node:util'
import { readCheckpoint } from '../src/checkpoint/checkpoint.ts'
import { loadEngine } from '../src/engine/index.ts'
import { type Device, type Engine, type EngineOptions, MAX_TOP_LOGPROBS, type Permit, type StepResult } from '../src/engine/types.ts'
import { TextTokenizer } from '../src/tokenizer/text-tokenizer.ts'

const { positionals: [folder, ...formats], values: flags } = parseArgs({
  allowPositionals: true,
  options: {
    device: { type: 'string', default: 'cpu' },
    questions: { type: 'string', default: '16' },
    tokens: { type: 'string', default: '64' },
    save: { type: 'string' }
  }
})
if (folder === undefined) throw new Error('Usage: format-error.ts CHECKPOINT FORMAT...')
const { spec, tokenizer: definition } = await readCheckpoint(folder)
const tokenizer = new TextTokenizer(definition)
const questions: string[] = JSON.parse(readFileSync(new URL('../test/trained/questions.json', import.meta.url), 'utf8'))
const prompts = await Promise.all(questions.slice(0, Number(flags.questions)).map(question =>
  tokenizer.encode(`<|im_start|>user\n${question}<|im_end|>\n<|im_start|>assistant\n`)))

function only (token: number): Permit {
  const mask = new Uint32Array(Math.ceil(spec.decoder.vocabulary / 32))
  mask[token >> 5] = 1 << token % 32
  return { mask, steps: 1 }
}

function reply (engine: Engine, index: number, follow?: StepResult[]): Promise<StepResult[]> {
  return new Promise((resolve, reject) => {
    const steps: StepResult[] = []
    const handle = engine.submit({
      prompt: Int32Array.from(prompts[index]!),
      images: [],
      cacheScope: '',
      sampling: { temperature: 1, topK: 0, topP: 1, minP: 0, presencePenalty: 0, frequencyPenalty: 0, repetitionPenalty: 1, logitBias: [] },
      seed: BigInt(index),
      samples: 1,
      permit: follow && only(follow[0]!.token),
      maxTokens: follow?.length ?? Number(flags.tokens),
      minTokens: 0,
      ignoreEos: false,
      maxLatentTokens: 32,
      topLogprobs: MAX_TOP_LOGPROBS,
      returnLatents: false,
      returnLatentMaps: false
    }, {
      onError: reject,
      onStep (sample, step) {
        steps.push(step)
        if (step.finish) resolve(steps)
        else if (follow) handle.permit(sample, only(follow[steps.length]!.token))
      }
    })
  })
}

async function replies (options: EngineOptions, follow?: StepResult[][]): Promise<StepResult[][]> {
  const engine = await loadEngine(spec, { ...options, speculation: false, maxModelLen: 1024, kvCacheTokens: 8192 })
  return Promise.all(prompts.map((_, index) => reply(engine, index, follow?.[index]))).finally(() => engine.close())
}

/**
 * KL is summed over the tokens that both models list, with all others as one. What that leaves out is the mean of
 * r - 1 - log r over those others, where r is q / p among them. The sampled token is one of them as often as p says.
 */
function divergence (exact: StepResult, other: StepResult): number {
  let [sum, restP, restQ, sampledIsListed] = [0, 1, 1, false]
  for (const [rank, token] of exact.topTokens!.entries()) {
    const logP = exact.topLogprobs![rank]!
    const logQ = other.topLogprobs![other.topTokens!.indexOf(token)]
    if (logQ === undefined) continue
    sum += Math.exp(logP) * (logP - logQ)
    restP -= Math.exp(logP)
    restQ -= Math.exp(logQ)
    sampledIsListed ||= token === exact.token
  }
  if (Math.min(restP, restQ) < 1e-5) return sum // float32 says nothing of such a rest
  const logRest = Math.log(restP / restQ)
  const logR = sampledIsListed ? 0 : other.logprob! - exact.logprob! + logRest
  return sum + restP * logRest + Math.expm1(logR) - logR
}

const mean = (values: number[]): number => values.reduce((a, b) => a + b) / values.length

const exact = await replies({ device: 'cpu' })
if (flags.save) {
  writeFileSync(flags.save, JSON.stringify({ prompts, exact }, (_, value) => ArrayBuffer.isView(value) ? [...value as Int32Array] : value))
}
const exactSteps = exact.flat()
console.log(`| Format, over ${exactSteps.length} tokens | KL | Same best token |\n| --- | --- | --- |`)
for (const format of formats) {
  const steps = (await replies({ device: flags.device as Device, quantization: format as EngineOptions['quantization'] }, exact)).flat()
  const divergences = steps.map((step, at) => divergence(exactSteps[at]!, step))
  const kl = mean(divergences)
  const standardError = Math.sqrt(mean(divergences.map(value => (value - kl) ** 2)) / steps.length)
  const same = mean(steps.map((step, at) => Number(step.topTokens![0] === exactSteps[at]!.topTokens![0])))
  console.log(`| ${format} | ${kl.toFixed(4)} ± ${standardError.toFixed(4)} | ${(100 * same).toFixed(1)}% |`)
}
