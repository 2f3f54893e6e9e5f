// What the host can do to a running server.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, readFileSync } from 'node:fs'
import { Agent } from 'node:http'
import t from 'tap'
import { CHECKPOINT } from '../helpers/server.ts'
import { ask, post, rawRequest, readMetrics, socketTo, until } from './client.ts'
import { swimbird } from './serve-process.ts'

async function serve (t, script?) {
  const server = swimbird(['serve', '--model', CHECKPOINT, '--device', 'cpu', '--threads', '1', '--port', '0'], {}, [], script)
  t.teardown(() => server.child.kill('SIGKILL'))
  const exited = once(server.child, 'exit').then(([code]) => code)
  for (let url; ; await once(server.child.stderr, 'data')) {
    if ((url = /Playground: (\S+)\/\n/.exec(server.output.stderr)?.[1])) return { ...server, url, exited }
  }
}

async function servesAndDrains (t, { url, child, exited }) {
  t.equal((await post(url, ask())).status, 200)
  await until('lines are counted as dropped', async () => (await readMetrics(url)).log_lines_dropped_total > 0)
  child.kill('SIGTERM')
  t.equal(await exited, 0)
}

t.test('standard output is a full disk', { skip: !existsSync('/dev/full') }, async t => {
  await servesAndDrains(t, await serve(t, 'exec "$@" >/dev/full'))
})

t.test('standard output is a pipe that nobody reads', async t => {
  const server = await serve(t)
  server.lines.close()
  t.teardown(() => server.child.stdout.destroy())
  const request = more => `GET /v1/models HTTP/1.1\r\nhost: localhost\r\nx-request-id: ${'a'.repeat(128)}\r\n${more}\r\n`
  const socket = socketTo(server.url).resume()
  socket.write(request('').repeat(7000) + request('connection: close\r\n'))
  await once(socket, 'close')
  await servesAndDrains(t, server)
})

t.test('metrics need no file descriptor', async t => {
  const { url } = await serve(t, 'ulimit -n 200; exec "$@"')
  const agent = new Agent({ keepAlive: true })
  await rawRequest(`${url}/health`, { agent })
  const sockets = Array.from({ length: 200 }, () => socketTo(url).resume())
  // With none left, Node turns new connections away.
  await Promise.any(sockets.map(socket => once(socket, 'end')))
  t.match(await rawRequest(`${url}/metrics`, { agent }), { status: 200, text: /process_resident_memory_bytes{.*} [1-9]/ })
  for (const each of [agent, ...sockets]) each.destroy()
})

t.test('SIGTERM to `npm start` reaches the server', async t => {
  const { start } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')).scripts
  const cwd = t.testdir({
    'package.json': JSON.stringify({ scripts: { start, build: 'true' } }),
    dist: { cli: { 'main.js': "process.on('SIGTERM', () => process.exit(7)); console.log('up'); setTimeout(() => {}, 20000)" } }
  })
  const npm = spawn('npm', ['start', '--silent', '--no-update-notifier'], { cwd, env: { PATH: process.env.PATH, HOME: cwd } })
  await once(npm.stdout, 'data')
  npm.kill('SIGTERM')
  t.same(await once(npm, 'exit'), [7, null])
})
