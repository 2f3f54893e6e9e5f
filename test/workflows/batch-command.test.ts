import { readFileSync } from 'node:fs'
import t from 'tap'
import { swimbird } from './cli.ts'
import { readJsonLines } from './files.ts'
import { completion, startMock } from './mock-server.ts'

t.test('the command resumes after a kill', async (t) => {
  const names = ['a.png', 'b.png', 'c.png', 'd.png']
  const dir = t.testdir({ in: Object.fromEntries(names.map((name) => [name, name])) })
  const mock = await startMock((_body, _response, serial) => {
    if (serial === 2) first.kill()
    return completion(['Yes'])
  })
  t.teardown(mock.close)
  const args = ['batch', `${dir}/in`, '--prompt', 'Is it?', '--out', `${dir}/out.jsonl`, '--url', mock.url,
    '--model', 'named', '--api-key', 'sesame', '--concurrency', '1']
  const first = swimbird(args)
  await first
  t.match(await swimbird(args), { code: 0, stdout: /^2 done .*, 2 kept from an earlier run\n/, stderr: /4\/4, 0 failed/ })
  t.same(readJsonLines(`${dir}/out.jsonl`).map((line) => line.custom_id).sort(), names)
  t.same([mock.bodies.map(({ model }) => model), [...mock.keys]], [Array(5).fill('named'), ['Bearer sesame']])
  t.match(await swimbird([...args, '--threads', '1']), { code: 1, stderr: /--threads is for a run in process/ })
})

t.test('in process, the demo model answers its sample, and a damaged picture stops nothing', async (t) => {
  const demo = new URL('../../models/demo/', import.meta.url)
  const sample = JSON.parse(readFileSync(new URL('samples.json', demo), 'utf8')).find(({ image }) => image)
  const dir = t.testdir({ in: { 'good.png': readFileSync(new URL(sample.image, demo)), 'bad.png': 'no picture' } })
  const { code, stdout } = await swimbird(
    ['batch', `${dir}/in`, '--prompt', sample.question, '--out', `${dir}/out.jsonl`, '--model', 'demo', '--threads', '1'])
  t.equal(code, 1)
  t.match(stdout, /^1 done .*, 1 failed\n[^]*bad.png: HTTP 400/)
  const good = readJsonLines(`${dir}/out.jsonl`).find((line) => line.custom_id === 'good.png')
  t.match(good, { error: null, response: { status_code: 200, request_id: /./ } })
  t.equal(good.response.body.choices[0].message.content, sample.answer)
})
