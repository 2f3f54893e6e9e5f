// Video against transformers: exact prompt ids, and log-probabilities within the conformance kit's tightest tolerance.
// For another back end, serve the kit's checkpoint there and run its check.mjs with --kit test/fixtures/video.
import { execFile } from 'node:child_process'
import { cpSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { CHECKPOINT, CONFORMANCE, startServer } from '../helpers/server.ts'
import { needsFfmpeg } from './reading.ts'

const KIT = join(CONFORMANCE, '../video')
const cases = JSON.parse(readFileSync(join(KIT, 'cases.json'), 'utf8'))
t.setTimeout(300_000)

const node = (...args) => new Promise(resolve => execFile(process.execPath, args, (_, stdout, stderr) => resolve(stdout + stderr)))

async function passes (t, kit, count, options = {}) {
  t.setTimeout(200_000)
  const server = await startServer(options)
  t.teardown(server.close)
  const output = await node(`${CONFORMANCE}check.mjs`, '--url', server.url, '--kit', kit)
  t.match(output, new RegExp(`^${4 * count} passed, 0 failed$`, 'm'))
  t.comment(output)
}

t.test('clips and frames', needsFfmpeg, t => passes(t, KIT, cases.length))

t.test("frames alone, with Qwen3-VL's place for video in the template and small steps", async t => {
  const frames = cases.filter(({ request }) => !JSON.stringify(request).includes('video_url'))
  const template = readFileSync(join(CHECKPOINT, 'chat_template.jinja'), 'utf8')
    .replace('{% else %}<|vision', "{% elif part.type == 'video' %}<|vision_start|><|video_pad|><|vision_end|>$&")
  const kit = t.testdir({ 'cases.json': JSON.stringify(frames), checkpoint: { 'chat_template.jinja': template } })
  cpSync(CHECKPOINT, join(kit, 'checkpoint'), { recursive: true, force: false })
  await passes(t, kit, 2, { checkpoint: join(kit, 'checkpoint'), model: { maxBatchTokens: 17 } })
})

t.test('swimbird ask takes a photo, a document and a clip by their bytes', needsFfmpeg, async t => {
  t.setTimeout(200_000)
  const files = ['../media/photo.heic', '../media/form.pdf', 'odd.mov'].map(name => join(KIT, name))
  const ask = (...args) => node('--import', 'tsx', join(import.meta.dirname, '../../src/cli/main.ts'), 'ask', '--model', CHECKPOINT, '--threads', '1', ...args)
  t.match(await ask('--max-tokens', '2', '--fps', '4', '--max-pixels', '4096', ...files, 'what?'), /mode: .*tokens: [12]/)
})
