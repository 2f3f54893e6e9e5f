// Measures `swimbird batch`: its rate beside `swimbird bench` on the demo, or its peak memory against an instant server.
// Usage, after `npm run build`: node --import tsx bench/batch.ts rate [pictures] | memory [items]
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { linkSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { promisify } from 'node:util'
import { syntheticImage } from '../src/workflows/bench/synthetic.ts'
import { completion, startMock } from '../test/workflows/mock-server.ts'

const MAIN = 'dist/cli/main.js'
const REPORT_PEAK = 'data:text/javascript,process.on("exit",()=>console.error("peak",process.resourceUsage().maxRSS))'
const ROUNDS = 3
const PROMPT = ['--prompt', 'What number is in green?']
const LENGTH = ['--max-tokens', '32', '--extra-body', '{"ignore_eos": true}']

const work = mkdtempSync(join(tmpdir(), 'swimbird-batch-'))

async function swimbird (...args: string[]): Promise<{ stdout: string, seconds: number, peakMiB: number }> {
  const start = performance.now()
  const { stdout, stderr } = await promisify(execFile)(process.execPath, ['--import', REPORT_PEAK, MAIN, ...args], { maxBuffer: 2 ** 30 })
  return { stdout, seconds: (performance.now() - start) / 1000, peakMiB: Number(/peak (\d+)/.exec(stderr)?.[1]) / 1024 }
}

async function pictureFolder (name: string, count: number): Promise<string> {
  mkdirSync(join(work, name))
  for (let i = 0; i < count; i++) {
    const url = await syntheticImage({ width: 224, height: 160 }, 'jpeg', `${name}/${i}`)
    writeFileSync(join(work, name, `${i}.jpg`), url.split(',')[1] ?? '', 'base64')
  }
  return join(work, name)
}

/** Each run on the one server has pictures of its own, so that no cache helps. */
async function rate (count = 3000): Promise<void> {
  const server = spawn(process.execPath, [MAIN, 'serve', '--model', 'demo', '--port', '0'], { stdio: ['ignore', 'pipe', 'ignore'] })
  try {
    const [line] = await once(createInterface(server.stdout), 'line')
    const { url, engine } = JSON.parse(line)
    const bench = async (folder: string): Promise<number> => JSON.parse((await swimbird('bench', '--url', url, '--json', ...PROMPT, ...LENGTH,
      '--image-dir', folder, '--requests', `${count}`, '--concurrency', `${engine.maxSequences}`)).stdout).runs[0].requests_per_s
    const batch = async (folder: string, ...where: string[]): Promise<string> => {
      const { stdout, seconds } = await swimbird('batch', folder, '--out', `${folder}${where[0]}`, ...where, ...PROMPT, ...LENGTH)
      return `${/done at (\S+)/.exec(stdout)?.[1]} (${(count / seconds).toFixed(0)} with start-up)`
    }
    await batch(await pictureFolder('warm-up', 500), '--url', url)
    for (let round = 1; round <= ROUNDS; round++) {
      const [first, second] = [await pictureFolder(`a${round}`, count), await pictureFolder(`b${round}`, count)]
      console.log(`Items a second: bench ${(await bench(first)).toFixed(0)}, batch --url ${await batch(second, '--url', url)}, ` +
        `batch --model ${await batch(second, '--model', 'demo')}`)
    }
  } finally {
    server.kill()
  }
}

async function memory (most = 100_000): Promise<void> {
  const mock = await startMock(() => { mock.bodies.length = 0; return completion(['An answer. '.repeat(50)]) })
  try {
    for (const count of [most / 10, most]) {
      // Links to a hundred pictures, to spare the disk.
      const folder = await pictureFolder(`${count}`, 100)
      for (let i = 100; i < count; i++) linkSync(join(folder, `${i % 100}.jpg`), join(folder, `${i}.jpg`))
      for (const run of ['first run', 'resumed']) {
        const { peakMiB } = await swimbird('batch', folder, '--out', `${folder}.jsonl`, '--url', mock.url, ...PROMPT)
        console.log(`${count} items, ${run}: peak memory ${peakMiB.toFixed(0)} MiB`)
      }
    }
  } finally {
    mock.close()
  }
}

const [kind, count] = process.argv.slice(2)
await (kind === 'memory' ? memory : rate)(count === undefined ? undefined : Number(count))
  .finally(() => rmSync(work, { recursive: true }))
