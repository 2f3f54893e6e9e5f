// Times the same work on running OpenAI-style servers, in turn: node bench/side-by-side.mjs URL... [--work a,b] [--rounds N]
// It prints each server's mean and rounds, in milliseconds.
import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { parseArgs } from 'node:util'

/** @typedef {{ figures: string[], flags: string, prompt?: (round: number) => string, body?: object }} Job */

const FIRST_TOKEN = 'first_token_ms'
const PER_TOKEN = 'per_token_ms'
const QUESTIONS = JSON.parse(readFileSync(join(import.meta.dirname, '../test/trained/questions.json'), 'utf8'))
const INVOICES = [{
  number: 'INV-2031-00417',
  customer: 'Harbour Street Bakery and Coffee House',
  address: '14 Old Mill Lane, Whitstable, Kent CT5 1AB',
  goods: 'Twelve sacks of stoneground rye flour and four crates of dried apricots',
  terms: 'Payment is due within thirty days of delivery, by bank transfer'
}, {
  number: '7730-A',
  customer: 'Okafor & Lindqvist Structural Engineers',
  address: 'Suite 900, 233 South Wacker Drive, Chicago, IL 60606',
  goods: 'Calibration of two total stations, one replacement tripod, and a year of software updates',
  terms: 'Net 45, with 2% off if paid in ten days'
}, {
  number: 'RE 2029/118',
  customer: 'Stadtbibliothek Regensburg',
  address: 'Haidplatz 8, 93047 Regensburg',
  goods: '40 archive boxes, acid-free; 6 rolls of book film; 1 label printer',
  terms: 'Half on order and half on receipt'
}]
const INVOICE_SCHEMA = {
  type: 'object',
  properties: Object.fromEntries(Object.keys(INVOICES[0]).map(field => [field, { type: 'string' }])),
  required: Object.keys(INVOICES[0]),
  additionalProperties: false
}
// Lone bytes from random weights would be broken UTF-8, which some servers cannot send.
const RANDOM_WEIGHTS = { ignore_eos: true, logit_bias: Object.fromEntries(Array.from({ length: 256 }, (_, token) => [token, -100])) }

/** @type {(size: string) => Job} */
const picture = size => ({ figures: [FIRST_TOKEN], flags: `--image-size ${size} --max-tokens 1`, body: RANDOM_WEIGHTS })
/** The prompt is repeated, so that caches keep its prefill out of the steps. @type {(requests: number, tokens: number, body?: object) => Job} */
const steps = (requests, tokens, body) => ({
  figures: [PER_TOKEN],
  flags: `--images 0 --repeat --requests ${requests} --concurrency ${requests} --max-tokens ${tokens}`,
  body: { ...RANDOM_WEIGHTS, ...body }
})
/** For trained weights, with a new question in each round. @type {(requests: number, body?: object) => Job} */
const text = (requests, body) => ({ ...steps(requests, 64), prompt: round => QUESTIONS[round % QUESTIONS.length], body })

/** @type {Record<string, Job>} */
const WORK = {
  small: picture('608x480'),
  large: picture('1248x928'),
  '4k': picture('3840x2144'),
  context: { figures: [FIRST_TOKEN, PER_TOKEN], flags: '--images 0 --prompt-tokens 8000 --max-tokens 32', body: RANDOM_WEIGHTS },
  step: steps(1, 32),
  latent: steps(1, 32, { reasoning_mode: 'vision' }),
  two: steps(2, 32),
  four: steps(4, 32),
  eight: steps(8, 32),
  'thirty-two': steps(32, 24),
  sampled: steps(1, 32, { temperature: 1, top_k: 0, top_p: 0.95, frequency_penalty: 0.5 }),
  logprobs: steps(1, 32, { logprobs: true, top_logprobs: 20 }),
  text: text(1),
  'sampled-text': text(1, { temperature: 0.7, top_k: 20, top_p: 0.8 }),
  'four-texts': text(4, { temperature: 0.7, top_k: 20, top_p: 0.8 }),
  copy: {
    figures: [PER_TOKEN],
    flags: '--images 0 --repeat --max-tokens 128',
    prompt: round => `Copy this invoice's fields into JSON, word for word.\n\n${Object.entries(INVOICES[round % INVOICES.length]).map(entry => entry.join(': ')).join('\n')}`,
    body: { response_format: { type: 'json_schema', json_schema: { name: 'invoice', schema: INVOICE_SCHEMA } } }
  }
}

const { positionals: urls, values: { work, rounds } } = parseArgs({
  allowPositionals: true,
  options: { work: { type: 'string', default: 'small,large,step,eight' }, rounds: { type: 'string', default: '3' } }
})

/** @param {string} url @param {Job} job @param {number} round @returns {number[]} */
function time (url, { figures, flags, prompt = () => 'Describe the picture.', body }, round) {
  const output = execFileSync(process.execPath, [
    join(import.meta.dirname, '../dist/cli/main.js'), 'bench', '--url', url, '--json', '--requests', '1',
    '--system', 'Be helpful.', ...flags.includes('--prompt-tokens') ? [] : ['--prompt', prompt(round)], ...flags.split(' '),
    '--extra-body', JSON.stringify({ temperature: 0, ...body })
  ], { stdio: 'pipe' })
  const [run] = JSON.parse(output).runs
  return figures.map(figure => run[figure].p50)
}

/** @param {number[]} times @returns {string} */
function summary (times) {
  return `${(times.reduce((a, b) => a + b) / times.length).toFixed(1)} (${times.map(ms => ms.toFixed(1)).join(' ')})`
}

for (const url of urls) time(url, steps(1, 2), 0)
for (const name of work.split(',')) {
  const times = urls.map(() => [])
  for (let round = 0; round < Number(rounds); round++) urls.forEach((url, index) => times[index].push(time(url, WORK[name], round)))
  WORK[name].figures.forEach((figure, index) => {
    console.log(name, figure, '|', times.map(list => summary(list.map(round => round[index]))).join(' | '))
  })
}
