import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, mkdtempSync, rmSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'

export async function freePort () {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  await once(server.close(), 'close')
  return port
}

export async function until (what, condition) {
  const deadline = Date.now() + 120_000
  while (!await condition().catch(() => false)) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting until ${what}.`)
    await sleep(50)
  }
}

/** A folder that any user can write. */
export function scratch (t) {
  const folder = mkdtempSync(join(tmpdir(), 'swimbird-'))
  chmodSync(folder, 0o777)
  t.teardown(() => rmSync(folder, { recursive: true }))
  return folder
}

/** Runs a command until the test ends, and shows its output if the test fails. `processToStop` is given its id. */
export function run (t, [command, ...args], { processToStop = pid => pid, ...options } = {}) {
  const child = spawn(command, args, { cwd: '/', stdio: ['ignore', 'pipe', 'pipe'], ...options })
  let log = ''
  for (const stream of [child.stdout, child.stderr]) stream.on('data', data => { log += data })
  const exited = once(child, 'close').then(([code, signal]) => code ?? signal)
  const stop = () => (child.exitCode ?? child.signalCode) === null && process.kill(processToStop(child.pid), 'SIGTERM')
  t.teardown(async () => {
    stop()
    await exited
    if (!t.passing()) console.error(log.slice(-2000))
  })
  return { exited, stop }
}
