// Mixes every known flood against `swimbird serve` with default flags and a standard output that nobody reads, and
// checks that the server stays up, within its memory, and quick for others. Linux only; build dist/ first.
//   node --import tsx bench/flood.ts [--seconds 600] [--mix replies,text=48] [--clients 1] [--size 1] [--seed 0]
//                                    [--model demo] [-- more serve flags]
// --clients and --size multiply every flood's. A seed above 0 also multiplies each by its own factor, from 1/4 to 2.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { connect } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { MIB } from '../src/server/settings.ts'
import { memoryBound } from '../src/server/memory-bound.ts'
import { seededFraction } from '../src/workflows/random.ts'
import { spread, sum } from '../src/workflows/statistics.ts'
import { ask, CHAT, rawRequest, readMetrics, untilIdle } from '../test/server/client.ts'
import { flatPicture, type Flood, FLOODS, NOVELTY } from './flood-kinds.ts'

const DEFAULTS = { seconds: 600, mix: Object.keys(FLOODS), clients: 1, size: 1, seed: 0, model: 'demo' }
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: Object.fromEntries(Object.entries(DEFAULTS).map(([name, value]) => [name, { type: 'string', default: String(value) }]))
})
const MAIN = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url))
const TARGET_MILLISECONDS = { health: 250, text: 1000, picture: 1000 }
const PROBE_MILLISECONDS = { health: 50, text: 200, picture: 200, memory: 50 }
/** As Retry-After asks. */
const RETRY_MILLISECONDS = 1000
const RAMP_MILLISECONDS = 2000
/** Past the server's own limit for a client that does not read. */
const UNREAD_MILLISECONDS = 75_000
const LAST_PROBE_MILLISECONDS = 10_000

let draws = 0
const random = (): number => seededFraction(values.seed, draws++)
const factor = (): number => (values.seed === '0' ? 1 : 2 ** (Math.floor(4 * random()) - 2))

const plan = []
for (const item of values.mix.split(',').filter(Boolean)) {
  const [name, clients] = item.split('=')
  const flood = FLOODS[name]
  if (!flood) throw new Error(`There is no flood "${name}". There are ${Object.keys(FLOODS).join(', ')}.`)
  const size = Number(values.size) * factor()
  plan.push({
    name,
    size,
    manner: flood.manner,
    clients: Math.ceil(Number(clients ?? flood.clients) * Number(values.clients) * factor()),
    pieces: (await flood.body(size)).split(NOVELTY).map(piece => Buffer.from(piece)),
    statuses: {} as Record<string, number>
  })
}
const smallPicture = await flatPicture('png', 160)

const server = spawn(process.execPath, [MAIN, 'serve', '--model', values.model, '--port', '0', ...positionals])
process.on('exit', () => server.kill('SIGKILL'))
let stderr = ''
server.stderr.on('data', text => { stderr += text })
const exited = once(server, 'exit').then(([code, signal]) => code ?? signal)
const started = await Promise.race([once(server.stdout, 'data'), exited])
if (!Array.isArray(started)) throw new Error(`The server did not start: ${stderr}`)
server.stdout.pause()
const { url, engine } = JSON.parse(started[0])

let isOver = false
const sockets = new Set<ReturnType<typeof connect>>()
/** Every reply is read into this, and only its status is looked at. */
const scrap = Buffer.alloc(1 << 18)

function attempt (pieces: Buffer[], manner: Flood['manner']): Promise<string> {
  let status: string | undefined
  const callback = (): boolean => {
    status ??= scrap.toString('latin1', 9, 12)
    if (status === '429') socket.destroy()
    return manner !== 'unread' || status !== '200'
  }
  const socket = connect({ host: '127.0.0.1', port: Number(new URL(url).port), onread: { buffer: scrap, callback } })
  sockets.add(socket)
  for (const connection of manner === 'abandoned' ? ['keep-alive', 'close'] : ['close']) {
    const body = pieces.flatMap(piece => [`n${draws++}`, piece]).slice(1)
    const length = sum(body.map(piece => piece.length))
    socket.write(`POST ${CHAT} HTTP/1.1\r\nhost: localhost\r\nconnection: ${connection}\r\ncontent-length: ${length}\r\n\r\n`)
    for (const piece of body) socket.write(piece)
  }
  if (manner) socket.setTimeout(manner === 'unread' ? UNREAD_MILLISECONDS : RETRY_MILLISECONDS, () => socket.destroy())
  return new Promise(resolve => socket.on('error', () => {}).on('close', () => {
    sockets.delete(socket)
    resolve(status ?? (isOver || manner ? 'left' : 'cut'))
  }))
}

async function floodClient ({ pieces, manner, statuses }): Promise<void> {
  await sleep(random() * RAMP_MILLISECONDS)
  for (;;) {
    if (isOver) return
    const status = await attempt(pieces, manner)
    statuses[status] = (statuses[status] ?? 0) + 1
    if (status !== '200') await sleep(RETRY_MILLISECONDS * (0.5 + random()))
  }
}

async function every (milliseconds: number, act: () => void): Promise<void> {
  for (;;) {
    await sleep(milliseconds)
    if (isOver) return
    act()
  }
}

/** Probes leave on the clock, each on a new connection, however slow the last was. One that fails took for ever. */
async function probe (name: keyof typeof TARGET_MILLISECONDS, path: string, body?: () => object): Promise<number[]> {
  const times: number[] = []
  const open: Array<Promise<unknown>> = []
  await every(PROBE_MILLISECONDS[name], () => {
    const index = times.push(Number.MAX_VALUE) - 1
    const sentAt = performance.now()
    open.push(rawRequest(url + path, { method: body ? 'POST' : 'GET' }, body && JSON.stringify(body())).then(({ status, text }) => {
      if (status === 200) times[index] = performance.now() - sentAt
      else console.error(`${name}: ${text}`)
    }, error => console.error(`${name}: ${error.message}`)))
  })
  await Promise.race([Promise.all(open), sleep(LAST_PROBE_MILLISECONDS, undefined, { ref: false })])
  return times
}

/** The process with its decoders. `VmHWM` is the kernel's own record of one process's peak, which no sampling can miss. */
function residentBytes (pid: number | string, field: 'VmRSS' | 'VmHWM'): number {
  try {
    const own = 1024 * Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'latin1'))?.[1] ?? 0)
    const children = field === 'VmRSS' ? readFileSync(`/proc/${pid}/task/${pid}/children`, 'latin1').match(/\d+/g) : null
    return own + sum((children ?? []).map(child => residentBytes(child, field)))
  } catch {
    return 0
  }
}

const short = (urls: string[]) => () => ask('What does 2 + 68 come to?', urls, { max_tokens: 4, cache_salt: `${draws++}` })
let peakBytes = 0
let peakHeldBytes = 0
const noteHeld = async (): Promise<void> => {
  const { queue_bytes: held } = await readMetrics(url)
  peakHeldBytes = Math.max(peakHeldBytes, held)
}
const budgetBytes = (await readMetrics(url)).queue_limit_bytes
for (const flood of plan) for (let client = 0; client < flood.clients; client++) floodClient(flood)
every(PROBE_MILLISECONDS.memory, () => { peakBytes = Math.max(peakBytes, residentBytes(server.pid, 'VmRSS')) })
every(RETRY_MILLISECONDS, () => noteHeld().catch(() => {}))
Promise.race([sleep(Number(values.seconds) * 1000), exited]).then(() => { isOver = true })
const [health, text, picture] = await Promise.all([
  probe('health', '/health'), probe('text', CHAT, short([])), probe('picture', CHAT, short([smallPicture]))
])
for (const socket of sockets) socket.destroy()

const isIdle = await untilIdle(url).then(() => true, () => false)
const metrics = await readMetrics(url).catch(() => ({}) as Record<string, number>)
const ownPeakBytes = residentBytes(server.pid, 'VmHWM')
peakBytes = Math.max(peakBytes, ownPeakBytes)
const wasAlive = server.kill('SIGTERM')
const exit = await Promise.race([exited, sleep(LAST_PROBE_MILLISECONDS, 'hung')])

const latencies = Object.entries({ health, text, picture }).map(([name, times]) => ({ name, count: times.length, ...spread(times) }))
const boundBytes = memoryBound(engine, budgetBytes)
// Huge files are decoded in child processes, so their allowance must not hide growth in the server's own.
const ownBoundBytes = memoryBound(engine, budgetBytes, false)
console.table(plan.map(({ name, clients, size, statuses }) => ({ name, clients, size, ...statuses })))
console.table(latencies.map(({ name, count, p50, p99, max }) => ({ name, count, p50: Math.round(p50), p99: Math.round(p99), max: Math.round(max) })))
console.log({
  peakMib: Math.round(peakBytes / MIB),
  boundMib: Math.round(boundBytes / MIB),
  ownPeakMib: Math.round(ownPeakBytes / MIB),
  ownBoundMib: Math.round(ownBoundBytes / MIB),
  peakChargedMib: Math.round(peakHeldBytes / MIB),
  tokens: metrics.generation_tokens_total,
  droppedLogLines: metrics.log_lines_dropped_total
})
const checks = {
  'no crash, and a clean exit': wasAlive && exit === 0,
  'no 5xx, and no request cut off': !Object.keys(metrics).some(name => name.includes('status="5')) &&
    plan.every(({ statuses }) => Object.keys(statuses).every(status => /^([24]|left)/.test(status))),
  'peak memory within the sum': peakBytes <= boundBytes && ownPeakBytes <= ownBoundBytes,
  'every page and byte free': isIdle,
  ...Object.fromEntries(latencies.map(({ name, p99 }) =>
    [`${name} under ${TARGET_MILLISECONDS[name]} ms at the 99th percentile`, p99 < TARGET_MILLISECONDS[name]]))
}
for (const [name, passed] of Object.entries(checks)) console.log(passed ? 'ok    ' : 'FAILED', name)
if (exit !== 0) console.error(`The server's exit: ${exit}\n${stderr}`)
process.exit(Object.values(checks).every(Boolean) ? 0 : 1)
