// Replies in each format, for any order of blocks, read by that format's own SDK.
import { deepStrictEqual } from 'node:assert'
import { setTimeout as sleep } from 'node:timers/promises'
import Anthropic from '@anthropic-ai/sdk'
import fc from 'fast-check'
import OpenAI from 'openai'
import t from 'tap'
import { Compile } from 'typebox/compile'
import { InputError } from '../../src/input-error.ts'
import { post, send } from '../server/client.ts'
import { CACHED_TOKENS, choiceOf, eventsOf, PROMPT_TOKENS, scriptedServer } from './scripted.ts'

const server = await scriptedServer()
t.teardown(server.close)
const { url } = server
const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey: 'unused', maxRetries: 0 })
const anthropic = new Anthropic({ baseURL: url, apiKey: 'unused', maxRetries: 0 })
const { schemas } = (await (await fetch(`${url}/openapi.json`)).json()).components
const checker = (name: string) => {
  const schema = Compile(schemas[name])
  return (body: unknown) => deepStrictEqual(schema.Errors(body), [])
}

const messages = [{ role: 'user' as const, content: 'Hello' }]
const REQUESTS = {
  '/v1/chat/completions': { model: 'm', messages },
  '/v1/responses': { model: 'm', input: 'Hello' },
  '/v1/messages': { model: 'm', messages, max_tokens: 99 }
}
const streamed = async (path: string, fields = {}) =>
  eventsOf(await (await send(url, { ...REQUESTS[path], ...fields, stream: true }, { path })).text())

const words = fc.array(fc.constantFrom('a', ' b', '🐦', '"\n\n', '</answer>'), { minLength: 1, maxLength: 3 })
/** Blocks of any kinds, cut into steps anywhere. */
const scripts = fc
  .tuple(fc.array(fc.tuple(fc.constantFrom('reasoning', 'content', 'call'), words), { maxLength: 5 }), fc.infiniteStream(fc.nat(2)))
  .map(([blocks, sizes]) => {
    let index = 0
    const events = blocks.flatMap(([type, texts]) => {
      if (type !== 'call') return texts.map(text => ({ type, text }))
      const call = { type, index: index++, id: `call_${index}`, name: `f${index}` }
      return [call, ...JSON.stringify({ texts }).match(/.{1,6}/gu).map(text => ({ type: 'arguments', index: call.index, text }))]
    })
    const steps = [[]]
    while (events.length > 0) steps.push(events.splice(0, sizes.next().value))
    return { steps }
  })

function forAllScripts (name: string, check: (expected) => Promise<void>) {
  t.test(name, t => t.resolves(fc.assert(fc.asyncProperty(scripts, async script => {
    server.script = script
    const { content, reasoning, toolCalls = [] } = choiceOf(script)
    await check({ content, reasoning, calls: toolCalls })
  }), { seed: 3, numRuns: 60 })))
}

const withoutIds = (value: unknown, ...dropped: string[]) =>
  JSON.parse(JSON.stringify(value, (key, item) => (['id', 'created_at', ...dropped].includes(key) ? undefined : item)))

const fitsChat = checker('ChatResponse')
forAllScripts('Chat Completions', async expected => {
  const request = REQUESTS['/v1/chat/completions']
  const whole = await openai.chat.completions.create(request)
  fitsChat(whole)
  let reasoning = ''
  const final = await openai.chat.completions.stream(request)
    .on('chunk', ({ choices }) => { reasoning += choices[0].delta.reasoning_content ?? '' })
    .finalChatCompletion()
  deepStrictEqual([reasoning, whole.choices[0].message.reasoning_content], [expected.reasoning, expected.reasoning])
  deepStrictEqual(whole.choices[0].message.content === null, expected.content === '' && expected.calls.length > 0)
  for (const { choices: [{ message, finish_reason: reason }] } of [whole, final]) {
    deepStrictEqual(
      [message.content ?? '', (message.tool_calls ?? []).map(({ id, function: { name, arguments: text } }) => ({ id, name, arguments: text })), reason],
      [expected.content, expected.calls, expected.calls.length > 0 ? 'tool_calls' : 'stop']
    )
  }
})

const fitsResponse = checker('ResponsesResponse')
for (const [field, reasoning] of [['content', undefined], ['summary', { summary: 'auto' }]]) {
  forAllScripts(`Responses, with the reasoning in ${field}`, async expected => {
    const request = { ...REQUESTS['/v1/responses'], reasoning, top_logprobs: 1 }
    const whole = await openai.responses.create(request)
    fitsResponse(whole)
    const items = type => whole.output.filter(item => item.type === type)
    deepStrictEqual({
      content: whole.output_text,
      reasoning: items('reasoning').map(item => item[field][0].text).join(''),
      calls: items('function_call').map(({ call_id: id, name, arguments: text }) => ({ id, name, arguments: text }))
    }, expected)

    const events = []
    const final = await openai.responses.stream(request).on('event', event => events.push(event)).finalResponse()
    deepStrictEqual(withoutIds(final, 'parsed', 'parsed_arguments', 'output_parsed', 'output_text'), withoutIds(whole, 'output_text'))
    deepStrictEqual(events.map(event => event.sequence_number), [...events.keys()])
    for (const [index, item] of final.output.entries()) {
      const own = events.filter(event => event.output_index === index)
      const deltas = own.filter(event => event.type.endsWith('.delta'))
      const [part = { text: item.arguments }] = [...item.content ?? [], ...item.summary ?? []]
      deepStrictEqual(deltas.map(event => event.delta).join(''), part.text)
      deepStrictEqual(deltas.flatMap(event => event.logprobs ?? []), part.logprobs ?? [])
      deepStrictEqual([own[0].type, own.at(-1).type, own.at(-1).item.id], ['response.output_item.added', 'response.output_item.done', item.id])
    }
  })
}

const fitsMessage = checker('MessagesResponse')
forAllScripts('Messages', async expected => {
  const whole = await anthropic.messages.create(REQUESTS['/v1/messages'])
  fitsMessage(whole)
  deepStrictEqual({
    content: whole.content.map(block => block.text ?? '').join(''),
    reasoning: whole.content.map(block => block.thinking ?? '').join(''),
    calls: whole.content.filter(block => block.input).map(({ id, name, input }) => ({ id, name, arguments: JSON.stringify(input) }))
  }, expected)
  deepStrictEqual(whole.stop_reason, expected.calls.length > 0 ? 'tool_use' : 'end_turn')
  const final = await anthropic.messages.stream(REQUESTS['/v1/messages']).finalMessage()
  for (const key of ['content', 'stop_reason', 'usage']) deepStrictEqual(JSON.parse(JSON.stringify(final[key])), whole[key])
})

const call = (text: string) => [{ type: 'call', index: 0, id: 'c', name: 'f' }, { type: 'arguments', index: 0, text }]

t.test('how a reply ended', async t => {
  const whole = async (path, fields = {}) => (await post(url, { ...REQUESTS[path], ...fields }, { path })).body
  const outcome = { reasoning_mode: 'vision', latent_length: 2, trace: [{ stopped_by: 'model' }, { tagged: true }] }
  server.script = { steps: [[{ type: 'reasoning', text: 'Hm' }], call('{"a": 1')], finish: { finishReason: 'length' } }
  const incomplete = {
    status: 'incomplete',
    incomplete_details: { reason: 'max_output_tokens' },
    output: [{ status: 'completed' }, { status: 'incomplete', arguments: '{"a": 1' }],
    ...outcome
  }
  t.match(await whole('/v1/responses'), incomplete)
  t.match((await streamed('/v1/responses')).at(-1), { type: 'response.incomplete', response: incomplete })
  const cut = await whole('/v1/messages', { thinking: { type: 'adaptive', display: 'omitted' } })
  t.match(cut, { stop_reason: 'max_tokens', ...outcome })
  t.strictSame([cut.content[0].thinking, cut.content[1].input], ['', {}])
  t.match((await streamed('/v1/messages')).slice(-2), [{ delta: { stop_reason: 'max_tokens' }, ...outcome }, { type: 'message_stop' }])

  server.script = { steps: [[{ type: 'content', text: 'a' }]], finish: { stoppedBy: 'END' } }
  t.match(await whole('/v1/messages'), { stop_reason: 'stop_sequence', stop_sequence: 'END', usage: { input_tokens: PROMPT_TOKENS } })
  t.match((await whole('/v1/messages', { cache_control: { type: 'ephemeral' } })).usage, {
    input_tokens: PROMPT_TOKENS - CACHED_TOKENS, cache_read_input_tokens: CACHED_TOKENS
  })

  server.script = { steps: [call('{"id": 12345678901234567891}')] }
  t.match(await (await send(url, REQUESTS['/v1/messages'], { path: '/v1/messages' })).text(), '"input":{"id": 12345678901234567891}')
})

t.test('continuous usage', async t => {
  server.script = { steps: [[{ type: 'content', text: 'a' }], [], [{ type: 'content', text: 'b' }]] }
  const counts = async options =>
    (await streamed('/v1/chat/completions', { stream_options: options })).map(chunk => chunk.usage?.total_tokens - PROMPT_TOKENS)
  t.strictSame(await counts({ include_usage: true, continuous_usage_stats: true }), [0, 1, 3, 3, 3])
  t.strictSame(await counts({ include_usage: true }), [NaN, NaN, NaN, NaN, 3])
})

t.test('a failure midway makes each SDK throw, and one before the first step keeps its status', async t => {
  const failure = new InputError('Too much.', { code: 'reply_too_large' })
  server.script = { steps: [[{ type: 'content', text: 'a' }], []], failure }
  await t.rejects(openai.chat.completions.stream(REQUESTS['/v1/chat/completions']).done(), { code: 'reply_too_large' })
  await t.rejects(openai.responses.stream(REQUESTS['/v1/responses']).done(), { code: 'reply_too_large' })
  await t.rejects(anthropic.messages.stream(REQUESTS['/v1/messages']).done(), { message: /Too much/ })
  server.script = { steps: [[]], failure }
  for (const [path, request] of Object.entries(REQUESTS)) {
    t.match(await post(url, { ...request, stream: true }, { path }), { status: 400, body: { error: { message: 'Too much.' } } })
  }
})

t.test('a large reply is made no faster than it is read', async t => {
  const steps = Array(30_000).fill([{ type: 'content', text: 'a' }])
  const request = { ...REQUESTS['/v1/chat/completions'], logprobs: true, top_logprobs: 20 }
  const settled = async (count: () => number) => {
    for (let before = -1; before !== count(); await sleep(250)) before = count()
    return count()
  }

  server.script = { steps }
  const stream = await send(url, { ...request, stream: true })
  t.ok(await settled(() => server.stepsTaken) < steps.length, 'a stream that is not read takes no more steps')
  t.equal((await stream.text()).split('\n\n').length, steps.length + 4)

  let made = 0
  const table = choiceOf({ steps }, 20).logprobTable
  server.script = { steps, finish: { logprobTable: { * [Symbol.iterator] () { for (const entry of table) yield (made++, entry) } } } }
  const whole = await send(url, request)
  t.ok(await settled(() => made) < steps.length, 'nor is an unread body made')
  const { content } = (await whole.json()).choices[0].logprobs
  t.strictSame([content.length, content.at(-1).top_logprobs[19].token], [steps.length, 't29999.19'])

  server.script = { steps: steps.slice(0, 3) }
  t.ok((await send(url, request)).headers.get('content-length'), 'a small reply has its length')
})
