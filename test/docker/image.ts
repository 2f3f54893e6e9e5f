// Runs the image that docker/check.sh built, with its own user, environment, entry point and health check.
import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { run, until } from './processes.ts'

const { IMAGE } = process.env
if (!IMAGE) throw new Error('Set IMAGE to an image in buildah\'s store, or run docker/check.sh.')

const KEY = 'a-test-key'
const buildah = (...args) => execFileSync('buildah', args, { encoding: 'utf8' }).trim()
const { config } = JSON.parse(buildah('inspect', '--type', 'image', IMAGE)).Docker

/** Returns what puts a command inside a new container. It shares the host's network, and has no capabilities. */
function createContainer (t, environment = {}) {
  const name = buildah('from', '--pull-never', '--cap-drop', 'all', IMAGE)
  t.teardown(() => buildah('rm', name))
  const variables = Object.entries(environment).map(([variable, value]) => `--env=${variable}=${value}`)
  return command => ['buildah', 'run', ...variables, name, '--', ...command]
}

/** Docker signals the entry point. buildah, which lies above it, would answer a signal by killing it. */
function entryProcess (pid) {
  if (readFileSync(`/proc/${pid}/comm`, 'utf8').trim() === config.Entrypoint[0]) return pid
  return entryProcess(Number.parseInt(execFileSync('pgrep', ['--parent', pid], { encoding: 'utf8' })))
}

export function shellOutput (t, script) {
  return buildah(...createContainer(t)(['sh', '-c', script]).slice(1))
}

export function startContainer (t, host, port) {
  const inside = createContainer(t, {
    SWIMBIRD_MODEL: 'demo', SWIMBIRD_API_KEY: KEY, SWIMBIRD_HOST: host, SWIMBIRD_PORT: port, SWIMBIRD_THREADS: 1
  })
  const url = `http://${host}:${port}`
  return {
    ...run(t, inside([...config.Entrypoint, ...config.Cmd]), { processToStop: entryProcess }),
    url,
    ready: () => until(`${url} is ready`, async () => (await fetch(`${url}/health`)).ok),
    healthCheck: () => run(t, inside(config.Healthcheck.Test.slice(1))).exited,
    async metric (name) {
      const metrics = await (await fetch(`${url}/metrics`)).text()
      return Number(new RegExp(`^${name}(?:{.*})? (.+)$`, 'm').exec(metrics)[1])
    }
  }
}

export const client = { apiKey: KEY, maxRetries: 0 }
