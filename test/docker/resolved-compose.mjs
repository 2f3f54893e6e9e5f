// Checks the output of `docker compose config --format json` for what its schema cannot. The argument is the number of servers.
import assert from 'node:assert/strict'
import { accessSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { json } from 'node:stream/consumers'

const { proxy, ...servers } = (await json(process.stdin)).services
const gpus = new Set()
for (const { build, environment, deploy } of Object.values(servers)) {
  accessSync(join(build.context, build.dockerfile))
  assert.equal(environment.SWIMBIRD_API_KEY, 'secret')
  const { devices } = deploy.resources.reservations
  assert.deepEqual(devices.map(device => [device.capabilities, device.count ?? device.device_ids.length]), [[['gpu'], 1]])
  gpus.add(devices[0].device_ids?.[0])
}
assert.equal(Object.keys(servers).length, Number(process.argv[2]))
assert.equal(gpus.size, Object.keys(servers).length, 'each server has a GPU of its own')
if (proxy) {
  assert.deepEqual(proxy.volumes.map(({ target }) => target), ['/etc/swimbird/nginx.conf', '/etc/swimbird/replicas.conf'])
  const config = proxy.volumes.map(({ source }) => readFileSync(source, 'utf8')).join('')
  assert.deepEqual(config.match(/(?<=^server )\w+/gm), Object.keys(servers))
  assert.match(config, /^resolver /m)
}
