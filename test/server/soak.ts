// Sends a long mix of requests to a real server, abandons a third of them, and checks for faults and leaks.
//   node --import tsx test/server/soak.ts [--requests 20000] [--concurrency 24] [--seed 1] [-- more serve flags]
import { setTimeout as sleep } from 'node:timers/promises'
import { isDeepStrictEqual, parseArgs } from 'node:util'
import pMap from 'p-map'
import { seededFraction } from '../../src/workflows/random.ts'
import { CHECKPOINT } from '../helpers/server.ts'
import { ask, CHAT, dataUrl, imageFile, parseEvents, readMetrics, send, untilIdle } from './client.ts'
import { serveProcess } from './serve-process.ts'

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    requests: { type: 'string', default: '20000' },
    concurrency: { type: 'string', default: '24' },
    seed: { type: 'string', default: '1' }
  }
})
const total = Number(values.requests)
let draws = 0
const random = () => seededFraction(values.seed, draws++)
const pick = items => items[Math.floor(random() * items.length)]

const TEMPLATES = 200
const READINGS = 20
/** Growth allowed from the run's second quarter to its last. Garbage comes and goes, so floors are compared. */
const MEMORY_TOLERANCE = 1.1
const WORDS = 'red blue green sign path maze count where left right shape circle 这 café 🐦'.split(' ')
const PICTURES = ['tiny.png', 'half.png', 'grey.png', 'tall.png', 'lossless.webp', 'palette.gif'].map(imageFile)
const BAD_BODIES = ['{"messages":', { messages: [] }, ask('a', ['data:,AAAA']), ask('a', [], { temperature: 9 })]

function template () {
  const isRaw = random() < 0.1
  return {
    isRaw,
    question: Array.from({ length: pick([2, 4, 12]) }, () => pick(WORDS)).join(' '),
    pictures: isRaw ? [] : Array.from({ length: pick([0, 0, 1, 1, 2]) }, () => pick(PICTURES)),
    fields: {
      ...pick([{ temperature: 0 }, { temperature: 0 }, { temperature: 1, seed: pick([1, 2, 3]) }]),
      ...pick([{}, {}, { stop: 'a' }, { return_latents: true }, { return_latent_maps: true }]),
      max_tokens: pick([1, 6, 12, 24]),
      n: pick([1, 1, 1, 2]),
      reasoning_mode: isRaw ? 'auto' : pick(['auto', 'auto', 'text', 'vision', 'interleaved']),
      return_token_ids: true
    }
  }
}

/** Bytes after a picture's end leave its pixels alone, but make it new to every cache. */
function encode ({ isRaw, question, pictures, fields }, { stream = false, asForm = false, novelty = '' }) {
  if (isRaw) return { path: '/v1/completions', body: { prompt: question, ...fields, stream } }
  const files = pictures.map(bytes => Buffer.concat([bytes, Buffer.from(novelty)]))
  if (!asForm) return { path: CHAT, body: ask(question, files.map(dataUrl), { ...fields, stream }) }
  const form = new FormData()
  form.set('request', JSON.stringify(ask(question, [], { ...fields, stream })))
  for (const file of files) form.append('image', new Blob([file]))
  return { path: CHAT, body: form }
}

function answerOf (text: string, stream: boolean) {
  const answer = []
  for (const choice of stream ? parseEvents(text).flatMap(event => event.choices ?? []) : JSON.parse(text).choices) {
    const joined = (answer[choice.index] ??= { tokens: [], text: '' })
    joined.tokens.push(...(choice.token_ids ?? []))
    joined.text += choice.text ?? (choice.delta ?? choice.message).content ?? ''
    joined.trace ??= choice.trace
  }
  return answer
}

const { url, child, exited, output } = await serveProcess([
  '--model',
  CHECKPOINT,
  '--device',
  'cpu',
  '--threads',
  '1',
  '--kv-cache-tokens',
  '320',
  '--max-batch-tokens',
  '96',
  ...positionals
])
process.on('exit', () => child.kill('SIGKILL'))

const templates = await pMap(
  Array.from({ length: TEMPLATES }, template),
  async (request, index) => {
    const { path, body } = encode({ ...request, fields: { ...request.fields, cache_salt: `alone ${index}` } }, {})
    return { ...request, expected: answerOf(await (await send(url, body, { path })).text(), false) }
  },
  { concurrency: 1 }
)

const tally = { right: 0, wrong: 0, abandoned: 0, refusedAsBad: 0, unexpected: 0 }
let typicalMilliseconds = 100

async function attempt (index: number): Promise<keyof typeof tally> {
  const started = performance.now()
  // Some requests finish before their moment comes, so draw until a third have really been cut off.
  const signal =
    tally.abandoned < index / 3 && random() < 0.6
      ? AbortSignal.timeout(Math.floor(random() * typicalMilliseconds))
      : undefined
  const isBad = random() < 0.03
  const request = pick(templates)
  const stream = random() < 0.5
  const { path, body } = isBad
    ? { path: CHAT, body: pick(BAD_BODIES) }
    : encode(request, { stream, asForm: random() < 0.2, novelty: random() < 0.3 ? `#${index}` : '' })
  try {
    const response = await send(url, body, { path, signal })
    const text = await response.text()
    if (response.status !== (isBad ? 400 : 200)) throw new Error(`${response.status} ${text}`)
    if (isBad) return 'refusedAsBad'
    typicalMilliseconds += (performance.now() - started - typicalMilliseconds) / 100
    return isDeepStrictEqual(answerOf(text, stream), request.expected) ? 'right' : 'wrong'
  } catch (error) {
    if (error === signal?.reason) return 'abandoned'
    console.error(`request ${index}:`, error)
    return 'unexpected'
  }
}

const memory: number[] = []
await pMap(
  Array.from({ length: total }, (_, index) => index),
  async index => {
    tally[await attempt(index)]++
    if ((index + 1) % Math.ceil(total / READINGS) !== 0) return
    memory.push(Math.round((await readMetrics(url)).process_resident_memory_bytes / 2 ** 20))
    console.error(`${index + 1} requests, ${memory.at(-1)} MiB`)
  },
  { concurrency: Number(values.concurrency) }
)

const isIdle = await untilIdle(url).then(
  () => true,
  () => false
)
const metrics = await readMetrics(url)
const floor = (from: number, to: number) => Math.min(...memory.slice(from * memory.length, to * memory.length))
child.kill('SIGTERM')
const checks = {
  'no wrong answer': tally.wrong === 0 && tally.right > 0,
  'no 5xx or other surprise': tally.unexpected === 0 && !Object.keys(metrics).some(name => name.includes('status="5')),
  'a third abandoned': tally.abandoned > 0.32 * total,
  'flat memory': floor(0.75, 1) <= MEMORY_TOLERANCE * floor(0.25, 0.5),
  'every page and byte free': isIdle,
  'clean exit':
    (await Promise.race([exited, sleep(30_000, 'hung', { ref: false })])) === 0 && !/warning/i.test(output.stderr)
}
console.log({
  ...tally,
  preemptions: metrics.preemptions_total,
  imagesEncoded: metrics.images_encoded_total,
  memoryMib: memory.join(' ')
})
for (const [name, passed] of Object.entries(checks)) console.log(passed ? 'ok    ' : 'FAILED', name)
process.exit(Object.values(checks).every(Boolean) ? 0 : 1)
