// Child processes that end with their step, and whose output goes to its log.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { root } from './source-hash.mjs'

export const built = name => join(root, 'build', name)
export const CLI = join(root, 'dist/cli/main.js')

// Settings in the environment would change what is measured.
const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('SWIMBIRD_'))
const env = { ...Object.fromEntries(inherited), HF_HUB_OFFLINE: '1' }

/** `step` has the `signal` that ends it and the `log` array that collects its output. */
function start (step, command, args) {
  step.signal.throwIfAborted()
  // A group of its own, so that compilers' and sanitizers' children end with it.
  const child = spawn(command, args, { cwd: root, env, detached: true, stdio: ['ignore', 'pipe', 'pipe'] })
  const stop = () => {
    if (child.pid !== undefined && child.exitCode === null && child.signalCode === null) process.kill(-child.pid, 'SIGKILL')
  }
  step.signal.addEventListener('abort', stop)
  const exited = once(child, 'close').finally(() => step.signal.removeEventListener('abort', stop))
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', text => step.log.push(text))
  return { child, exited, stop }
}

/** Resolves with the standard output, and rejects unless the command succeeds. */
export async function run (step, command, args) {
  const { child, exited } = start(step, command, args)
  let output = ''
  child.stdout.on('data', text => { output += text })
  const [code, signal] = await exited
  if (code !== 0) throw new Error(`${[command, ...args].join(' ')} ended with ${signal ?? `status ${code}`}`)
  return output
}

export const node = (step, args) => run(step, process.execPath, args)

/** Calls `use(url, engine)` while a server runs on the GPU. `engine` has its sizes. */
export async function withServer (step, model, flags, use) {
  const args = [CLI, 'serve', '--device', 'cuda', '--port', '0', '--model', model, ...flags]
  const { child, exited, stop } = start(step, process.execPath, args)
  try {
    const [line] = await Promise.race([once(createInterface({ input: child.stdout }), 'line'), exited.then(() => [])])
    if (line === undefined) throw new Error('the server did not start')
    const { url, engine } = JSON.parse(line)
    return await use(url, engine)
  } finally {
    stop()
    await exited
  }
}

export async function complete (step, url, request) {
  const response = await fetch(`${url}/v1/chat/completions`, {
    method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(request), signal: step.signal
  })
  if (!response.ok) throw new Error(`HTTP ${response.status}: ${await response.text()}`)
  return response
}
