// Times the same work on running OpenAI-style servers, in turn: node bench/side-by-side.mjs URL... [--work a,b] [--rounds N]
import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { parseArgs } from 'node:util'

const FIRST_TOKEN = 'first_token_ms'
const PER_TOKEN = 'per_token_ms'
const picture = size => ({ figures: [FIRST_TOKEN], flags: `--image-size ${size} --max-tokens 1` })
// The prompt is repeated, so that caches keep its prefill out of the steps.
const steps = (requests, tokens, body) => ({
  figures: [PER_TOKEN], flags: `--images 0 --repeat --requests ${requests} --concurrency ${requests} --max-tokens ${tokens}`, body
})
const WORK = {
  small: picture('608x480'),
  large: picture('1248x928'),
  '4k': picture('3840x2144'),
  context: { figures: [FIRST_TOKEN, PER_TOKEN], flags: '--images 0 --prompt-tokens 8000 --max-tokens 32' },
  step: steps(1, 32),
  latent: steps(1, 32, { reasoning_mode: 'vision' }),
  eight: steps(8, 64),
  'thirty-two': steps(32, 48),
  sampled: steps(1, 32, { temperature: 1, top_k: 0, top_p: 0.95, frequency_penalty: 0.5 }),
  logprobs: steps(1, 32, { logprobs: true, top_logprobs: 20 })
}
// Lone bytes from random weights would be broken UTF-8, which some servers cannot send.
const NO_BYTES = Object.fromEntries(Array.from({ length: 256 }, (_, token) => [token, -100]))

const { positionals: urls, values: { work, rounds } } = parseArgs({
  allowPositionals: true,
  options: { work: { type: 'string', default: 'small,large,step,eight' }, rounds: { type: 'string', default: '3' } }
})

/** @param {string} url @param {{ figures: string[], flags: string, body?: object }} job @returns {number[]} */
function time (url, { figures, flags, body }) {
  const output = execFileSync(process.execPath, [
    join(import.meta.dirname, '../dist/cli/main.js'), 'bench', '--url', url, '--json', '--ignore-eos', '--requests', '1',
    '--system', 'Be brief.', ...flags.includes('--prompt-tokens') ? [] : ['--prompt', 'Describe the picture.'], ...flags.split(' '),
    '--extra-body', JSON.stringify({ temperature: 0, logit_bias: NO_BYTES, ...body })
  ], { stdio: ['ignore', 'pipe', 'ignore'] })
  const [run] = JSON.parse(output).runs
  return figures.map(figure => run[figure].p50)
}

for (const url of urls) time(url, steps(1, 2))
for (const name of work.split(',')) {
  const times = urls.map(() => [])
  for (let round = 0; round < Number(rounds); round++) urls.forEach((url, index) => times[index].push(time(url, WORK[name])))
  WORK[name].figures.forEach((figure, index) => {
    const sorted = list => list.map(round => round[index]).sort((a, b) => a - b).map(ms => ms.toFixed(1)).join(' ')
    console.log(name, figure, '|', times.map(sorted).join(' | '))
  })
}
