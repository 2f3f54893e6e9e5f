// Runs the rules and every query of the dashboard in a real Prometheus, which scrapes a real server.
// Needs `prometheus` on the PATH:  node --import tsx test/monitoring/prometheus.check.ts
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import t from 'tap'
import { startServer } from '../helpers/server.ts'
import { ask, dataUrl, imageFile, post, readMetrics } from '../server/client.ts'

const RULES = fileURLToPath(new URL('../../monitoring/rules.yml', import.meta.url))
const dashboard = JSON.parse(readFileSync(new URL('../../monitoring/dashboard.json', import.meta.url), 'utf8'))
t.setTimeout(180_000)

const server = await startServer({ servedNames: ['bird'], model: { speculation: true } })
const probe = createServer().listen(0, '127.0.0.1')
await once(probe, 'listening')
const address = `127.0.0.1:${probe.address().port}`
await once(probe.close(), 'close')
const folder = t.testdir({
  'prometheus.yml': JSON.stringify({
    global: { scrape_interval: '500ms', evaluation_interval: '500ms' },
    rule_files: [RULES],
    scrape_configs: [{ job_name: 'swimbird', static_configs: [{ targets: [new URL(server.url).host] }] }]
  })
})
const prometheus = spawn(
  'prometheus',
  [`--config.file=${folder}/prometheus.yml`, `--storage.tsdb.path=${folder}/data`, `--web.listen-address=${address}`, '--log.level=error'],
  { stdio: 'inherit' }
)
await once(prometheus, 'spawn')
t.teardown(async () => {
  prometheus.kill()
  await Promise.all([once(prometheus, 'exit'), server.close()])
})

async function api (path, parameters = {}) {
  const { data, error } = await (await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(parameters)}`)).json()
  if (error) throw new Error(error)
  return data
}
const fill = text => text.replaceAll('$model', 'bird').replaceAll('$instance', '.*').replaceAll('$__rate_interval', '5m')
const query = async text => (await api('query', { query: fill(text) })).result
const valueOf = async text => Number((await query(text))[0]?.value[1])

async function untilValue (text, expected) {
  for (let tries = 0; await valueOf(text).catch(() => {}) !== expected; tries++) {
    if (tries > 300) throw new Error(`${text} never became ${expected}`)
    await sleep(200)
  }
}

// rate() sees only what happens after a series' first scrape, so the same traffic is sent twice.
for (const round of [1, 2]) {
  for (const mode of ['text', 'vision', 'interleaved']) {
    const fields = { reasoning_mode: mode, max_tokens: 24, cache_salt: `${round}` }
    await post(server.url, ask(`${mode} ${'red green '.repeat(20)}`, [dataUrl(imageFile('tiny.png'))], fields))
  }
  await post(server.url, ask('red '.repeat(40), [], { logit_bias: { 100: 100 }, max_tokens: 64 }))
  await untilValue('sum(vllm:request_success_total)', 4 * round)
}

t.test('every query of the dashboard gives numbers', async t => {
  for (const { title, targets = [] } of dashboard.panels) {
    for (const { expr, legendFormat } of targets) {
      const series = await query(expr)
      t.ok(series.length > 0 && series.every(({ value }) => Number.isFinite(Number(value[1]))), `${title}: ${legendFormat}`, { series })
      for (const [, label] of legendFormat.matchAll(/{{(\w+)}}/g)) t.ok(series.every(({ metric }) => label in metric), label)
    }
  }
  for (const variable of dashboard.templating.list.filter(({ type }) => type === 'query')) {
    const [, series, label] = /^label_values\((.*), (\w+)\)$/.exec(variable.query)
    t.equal((await api(`label/${label}/values`, { 'match[]': fill(series) })).length, 1, variable.name)
  }
})

t.test("every rule records a series under the model's name", async t => {
  const { groups: [{ rules }] } = await api('rules')
  for (const { name, health } of rules) {
    t.ok(health === 'ok' && (await query(`${name}{model_name="bird"}`)).length > 0, name)
  }
})

t.test('queries written for vLLM give the right values', async t => {
  const metrics = await readMetrics(server.url)
  t.equal(await valueOf('sum(vllm:num_requests_waiting{model_name="bird"})'), 0)
  t.equal(await valueOf('vllm:generation_tokens_total'), metrics.generation_tokens_total)
  t.equal(await valueOf('vllm:request_generation_tokens_sum'), metrics.generation_tokens_total)
  t.equal(await valueOf('vllm:request_prompt_tokens_sum'), metrics.prompt_tokens_total)
  t.ok(await valueOf('vllm:request_success_total{finished_reason="length"}') >= 2)
  t.ok(await valueOf('histogram_quantile(0.99, sum by (le) (rate(vllm:time_to_first_token_seconds_bucket[5m])))') > 0)
})
