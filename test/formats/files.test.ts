// A PDF and a video reach the real model alike, however they are sent.
import { readFileSync } from 'node:fs'
import t from 'tap'
import { startServer } from '../helpers/server.ts'
import { fixture, needsFfmpeg } from '../media/reading.ts'
import { CHAT, post } from '../server/client.ts'

const { url, close } = await startServer()
t.teardown(close)

const fields = { max_tokens: 4, temperature: 0, return_token_ids: true, mm_processor_kwargs: { max_pixels: 16384 } }
const question = { type: 'text', text: 'what is it?' }
const turn = (part: object) => [{ role: 'user', content: [part, question] }]

async function sameEverywhere (t, name: string, bytes: Buffer, parts: (link: string, source: object) => object[]) {
  const data = bytes.toString('base64')
  const [chat, responses, messages] = parts(`data:application/octet-stream;base64,${data}`, { type: 'base64', data })
  const form = new FormData()
  form.set(name, new Blob([bytes]))
  form.set('prompt', question.text)
  form.set('request', JSON.stringify(fields))
  const reply = async (path: string, request) => {
    const { body } = await post(url, request, { path })
    return [body.error?.message, body.prompt_token_ids, (body.choices?.[0] ?? body).token_ids]
  }

  const { body } = await post(url, { ...fields, messages: turn(chat) })
  t.ok(body.usage.prompt_tokens_details.image_tokens > 0)
  const expected = [undefined, body.prompt_token_ids, body.choices[0].token_ids]
  t.strictSame(await reply(CHAT, form), expected, 'a form')
  t.strictSame(await reply('/v1/responses', { ...fields, input: turn(responses) }), expected, 'Responses')
  t.strictSame(await reply('/v1/messages', { ...fields, messages: turn(messages) }), expected, 'Messages')
  const { body: count } = await post(url, { ...fields, messages: turn(messages) }, { path: '/v1/messages/count_tokens' })
  t.equal(count.input_tokens, body.usage.prompt_tokens)
}

t.test('a PDF', t => sameEverywhere(t, 'file', fixture('form.pdf'), (link, source) => [
  { type: 'file', file: { file_data: link } }, { type: 'input_file', file_data: link }, { type: 'document', source }
]))

const clip = readFileSync(new URL('../fixtures/video/wide.mp4', import.meta.url))
t.test('a video', needsFfmpeg, t => sameEverywhere(t, 'video', clip, (link, source) => [
  { type: 'video_url', video_url: { url: link } }, { type: 'input_video', video_url: link }, { type: 'video', source }
]))
