// How far one variant's numbers are from another's on the same model.
import { readFileSync } from 'node:fs'
import { complete } from './processes.mjs'

/** Ordinary text in the test tokenizer and in Qwen's. */
const FORCED_TOKENS = [300, 333, 366, 399]
const STEPS = 16

export const inlineImage = file => `data:image/*;base64,${readFileSync(file, 'base64')}`

/** Log-probabilities along replies whose tokens are forced, so that rounding cannot send two servers different ways. */
export async function forcedLogprobs (step, url, picture) {
  const content = [{ type: 'image_url', image_url: { url: inlineImage(picture) } }, { type: 'text', text: 'Describe it.' }]
  const logprobs = []
  for (const token of FORCED_TOKENS) {
    // The salt keeps what the server did before from changing how the prompt is cut up.
    const request = { messages: [{ role: 'user', content }], cache_salt: 'drift', logit_bias: { [token]: 100 } }
    const response = await complete(step, url, { ...request, temperature: 0, max_tokens: STEPS, logprobs: true })
    logprobs.push(...(await response.json()).choices[0].logprobs.content.map(entry => entry.logprob))
  }
  if (logprobs.length !== FORCED_TOKENS.length * STEPS) throw new Error('a forced reply ended early')
  return logprobs
}

/** The root mean square of the differences, in nats. */
export function drift (logprobs, reference) {
  return Math.hypot(...logprobs.map((logprob, i) => logprob - reference[i])) / Math.sqrt(logprobs.length)
}
