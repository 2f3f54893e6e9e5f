import { createSocket } from 'node:dgram'
import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { freePort, run, scratch, until } from './processes.ts'

export const REPLICA_HOSTS = ['127.0.0.2', '127.0.0.3']

/** Stands in for Docker's DNS: answers for gpu0 and gpu1 while their addresses are in the set. */
async function startDns (t, addresses) {
  const socket = createSocket('udp4', (question, client) => {
    const address = REPLICA_HOSTS[/gpu(\d)/.exec(question.toString('latin1', 12))[1]]
    const known = addresses.has(address)
    const header = [...question.subarray(0, 2), 0x81, known ? 0x80 : 0x83, 0, 1, 0, Number(known), 0, 0, 0, 0]
    const record = known ? [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 1, 0, 4, ...address.split('.').map(Number)] : []
    socket.send(Buffer.from([...header, ...question.subarray(12), ...record]), client.port, client.address)
  }).bind(0, '127.0.0.1')
  await once(socket, 'listening')
  t.teardown(() => socket.close())
  return socket.address().port
}

function copyConfig (name, target, replacements) {
  let text = readFileSync(new URL(`../../docker/proxy/${name}`, import.meta.url), 'utf8')
  for (const [from, to] of Object.entries(replacements)) {
    if (!text.includes(from)) throw new Error(`${name} no longer has ${from}`)
    text = text.replaceAll(from, to)
  }
  writeFileSync(target, text)
}

/** Real nginx on Compose's configuration, with only its ports and paths changed. */
export async function startProxy (t, replicaPort) {
  const folder = scratch(t)
  const port = await freePort()
  const addresses = new Set(REPLICA_HOSTS)
  const config = join(folder, 'nginx.conf')
  copyConfig('nginx.conf', config, { '/tmp/': `${folder}/`, 'listen 8080': `listen 127.0.0.1:${port}` })
  copyConfig('replicas.compose.conf', join(folder, 'replicas.conf'), {
    ':8000': `:${replicaPort}`, '127.0.0.11': `127.0.0.1:${await startDns(t, addresses)}`
  })
  run(t, ['nginx', '-e', 'stderr', '-c', config], { uid: 101, gid: 101, env: { PATH: process.env.PATH } })
  const url = `http://127.0.0.1:${port}`
  await until('the proxy reaches a replica', async () => (await fetch(`${url}/health`)).ok)
  return { url, addresses }
}
