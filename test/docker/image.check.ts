import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import OpenAI from 'openai'
import t from 'tap'
import { pdfOf } from '../media/documents.ts'
import { client, shellOutput, startContainer } from './image.ts'
import { freePort } from './processes.ts'

t.setTimeout(300_000)

const DEMO = new URL('../../models/demo/', import.meta.url)

t.test('the image has its own user, who can write only to the cache, and no build tools', async t => {
  t.equal(shellOutput(t, 'id -u'), '1000')
  t.equal(shellOutput(t, 'find /cache /opt /usr/local -writable'), '/cache')
  t.equal(shellOutput(t, 'command -v g++ cmake; ls /opt/swimbird/node_modules | grep -xE "cmake-js|typescript|tap"; true'), '')
})

t.test('the container loads, answers, and drains on SIGTERM', async t => {
  const container = startContainer(t, '127.0.0.1', await freePort())
  await container.ready()
  t.equal(await container.healthCheck(), 0)

  const { completions } = new OpenAI({ ...client, baseURL: `${container.url}/v1` }).chat
  const { image, question, answer } = JSON.parse(readFileSync(new URL('samples.json', DEMO))).find(sample => sample.image)
  const url = `data:image/png;base64,${readFileSync(new URL(image, DEMO), 'base64')}`
  const content = [{ type: 'image_url', image_url: { url } }, { type: 'text', text: question }]
  const request = { model: 'demo', temperature: 0, messages: [{ role: 'user', content }] }
  t.equal((await completions.create(request)).choices[0].message.content, answer)
  t.equal((await fetch(`${container.url}/v1/models`)).status, 401)

  const clip = join(t.testdir(), 'clip.mp4')
  execFileSync('ffmpeg', ['-v', 'error', '-f', 'lavfi', '-i', 'testsrc=duration=1:size=128x96:rate=4', clip])
  const inline = bytes => `data:application/octet-stream;base64,${bytes.toString('base64')}`
  const files = [
    { type: 'image_url', image_url: { url: inline(readFileSync(new URL('../fixtures/media/photo.heic', import.meta.url))) } },
    { type: 'file', file: { file_data: inline(pdfOf([{}])) } },
    { type: 'video_url', video_url: { url: inline(readFileSync(clip)) } }
  ]
  const { choices } = await completions.create({
    ...request, messages: [{ role: 'user', content: files }], reasoning_effort: 'none', structured_outputs: { choice: ['read'] }
  })
  t.equal(choices[0].message.content, 'read', 'it has every decoder, and the grammar engine')
  t.equal((await fetch(`${container.url}/playground/packages/katex.js`)).status, 200)

  const autoscaler = readFileSync(new URL('../../docker/kubernetes/autoscaler.yaml', import.meta.url), 'utf8')
  for (const name of autoscaler.match(/swimbird_\w+/g)) t.equal(await container.metric(name), 0, `it exports ${name}`)

  const stream = await completions.create({
    ...request, stream: true, stream_options: { include_usage: true }, ignore_eos: true, max_tokens: 500
  })
  container.stop()
  let last
  for await (last of stream);
  t.equal(last.usage.completion_tokens, 500)
  t.equal(await container.exited, 0)
  t.equal(await container.healthCheck(), 1)
})
