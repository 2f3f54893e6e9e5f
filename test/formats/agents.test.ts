// Schemas and tools through real SDKs, against the real server and the demo, which reasons before it answers.
import { readFileSync } from 'node:fs'
import { createAnthropic } from '@ai-sdk/anthropic'
import { createOpenAI } from '@ai-sdk/openai'
import { createOpenAICompatible } from '@ai-sdk/openai-compatible'
import Anthropic from '@anthropic-ai/sdk'
import { zodOutputFormat } from '@anthropic-ai/sdk/helpers/zod'
import { HumanMessage, ToolMessage } from '@langchain/core/messages'
import { ChatOpenAI } from '@langchain/openai'
import { generateText, Output, stepCountIs, streamText, tool } from 'ai'
import OpenAI from 'openai'
import { zodFunction, zodResponseFormat, zodResponsesFunction, zodTextFormat } from 'openai/helpers/zod'
import t from 'tap'
import { z } from 'zod'
import { startServer } from '../helpers/server.ts'
import { dataUrl } from '../server/client.ts'

const apiKey = 'key'
const { url, close } = await startServer({ checkpoint: 'demo', apiKeys: [apiKey] })
t.teardown(close)

const baseURL = `${url}/v1`
const model = 'swimbird'
const picture = readFileSync(new URL('../../models/demo/samples/add.png', import.meta.url))
const puzzle = 'Add the number on the orange box and the number on the yellow sign.'
const sum = 'What does 2 + 68 come to?'
const messages = [{ role: 'user' as const, content: sum }]
// The demo has never seen JSON, so nothing in the schema may go on for ever.
const Answer = z.object({ total: z.number().int().min(0).max(999), unit: z.enum(['none', 'kg']) })
const isAnswer = (value: unknown) => Answer.strict().safeParse(value).success

t.test('openai: Chat Completions', async t => {
  const { completions } = new OpenAI({ baseURL, apiKey }).chat
  const { choices: [parsed] } = await completions.parse({ model, messages, response_format: zodResponseFormat(Answer, 'answer') })
  t.ok(isAnswer(parsed.message.parsed))
  t.match(parsed.message.reasoning_content, /68/, 'after reasoning')

  const tools = [zodFunction({ name: 'report', parameters: Answer })]
  t.match((await completions.create({ model, messages, tools })).choices[0], { finish_reason: 'stop', message: { content: /^70$/ } })
  const forced = { model, messages, tools, tool_choice: 'required' as const, parallel_tool_calls: false }
  for (const { choices: [choice] } of [await completions.parse(forced), await completions.stream(forced).finalChatCompletion()]) {
    const [call, ...others] = choice.message.tool_calls
    t.same([choice.finish_reason, call.function.name, isAnswer(call.function.parsed_arguments), others], ['tool_calls', 'report', true, []])
    const history = [...messages, choice.message, { role: 'tool' as const, tool_call_id: call.id, content: 'Noted.' }]
    const next = await completions.create({ model, messages: history, tools, max_tokens: 4 }).withResponse()
    t.equal(next.response.headers.get('x-ignored-fields'), null, 'the reply can be sent back as it is')
  }
})

t.test('openai: Responses', async t => {
  const { responses } = new OpenAI({ baseURL, apiKey })
  const content = [{ type: 'input_image', image_url: dataUrl(picture), detail: 'auto' }, { type: 'input_text', text: puzzle }]
  const request = { model, input: [{ role: 'user', content }] }
  let text = ''
  const stream = responses.stream(request).on('response.output_text.delta', ({ delta }) => { text += delta })
  for (const response of [await responses.create(request), await stream.finalResponse()]) {
    t.match(response, { output_text: /^96$/, reasoning_mode: 'interleaved', output: [{ type: 'reasoning' }, { type: 'message' }] })
  }
  t.equal(text, '96')
  t.ok(isAnswer((await responses.parse({ model, input: sum, text: { format: zodTextFormat(Answer, 'answer') } })).output_parsed))

  const tools = [zodResponsesFunction({ name: 'report', parameters: Answer })]
  const { output } = await responses.stream({ model, input: sum, tools, tool_choice: { type: 'function', name: 'report' } }).finalResponse()
  t.ok(isAnswer(output.at(-1).parsed_arguments))
  const input = [...messages, ...output, { type: 'function_call_output', call_id: output.at(-1).call_id, output: 'Noted.' }]
  const next = await responses.create({ model, input, tools, max_output_tokens: 4 }).withResponse()
  t.equal(next.response.headers.get('x-ignored-fields'), null)
  await t.rejects(responses.create({ model, input: sum, max_output_tokens: 0 }), { status: 400, param: /^max_output_tokens$/ })
})

t.test('Anthropic', async t => {
  const client = new Anthropic({ baseURL: url, apiKey })
  const image = { type: 'image', source: { type: 'base64', media_type: 'image/png', data: picture.toString('base64') } }
  const pictured = { model, messages: [{ role: 'user', content: [image, { type: 'text', text: puzzle }] }] }
  const { input_tokens: count } = await client.messages.countTokens(pictured)
  const request = { ...pictured, max_tokens: 200 }
  for (const message of [await client.messages.create(request), await client.messages.stream(request).finalMessage()]) {
    t.match(message, { content: [{ type: 'thinking' }, { text: /^96$/ }], stop_reason: 'end_turn', usage: { input_tokens: count } })
  }
  const short = { model, messages, max_tokens: 300 }
  t.match((await client.messages.create({ ...short, thinking: { type: 'disabled' } })).content, [{ type: 'text' }])
  // This helper moves bounds on numbers into descriptions.
  const format = zodOutputFormat(z.object({ even: z.boolean() }))
  t.type((await client.messages.parse({ ...short, output_config: { format } })).parsed_output.even, 'boolean')

  const tools = [{ name: 'report', input_schema: z.toJSONSchema(Answer) }]
  const { content, stop_reason: reason } = await client.messages.stream({ ...short, tools, tool_choice: { type: 'tool', name: 'report' } }).finalMessage()
  t.same([reason, isAnswer(content.at(-1).input)], ['tool_use', true])
  const result = { type: 'tool_result', tool_use_id: content.at(-1).id, content: 'Noted.' }
  const history = [...messages, { role: 'assistant', content }, { role: 'user', content: [result] }]
  const next = await client.messages.create({ model, messages: history, tools, max_tokens: 4 }).withResponse()
  t.equal(next.response.headers.get('x-ignored-fields'), null)
  await t.rejects(new Anthropic({ baseURL: url, apiKey: 'wrong' }).messages.create(short), Anthropic.AuthenticationError)
})

const VERCEL_MODELS = {
  'OpenAI-compatible': createOpenAICompatible({ name: model, baseURL, apiKey, supportsStructuredOutputs: true })(model),
  Responses: createOpenAI({ baseURL, apiKey })(model),
  Messages: createAnthropic({ baseURL, apiKey })(model)
}
for (const [name, model] of Object.entries(VERCEL_MODELS)) {
  t.test(`Vercel AI SDK: ${name}`, async t => {
    const content = [{ type: 'image', image: picture }, { type: 'text', text: puzzle }]
    for (const run of [generateText, streamText]) {
      t.equal(await (await run({ model, messages: [{ role: 'user', content }] })).text, '96')
      t.ok(isAnswer(await (await run({ model, prompt: sum, output: Output.object({ schema: Answer }) })).output))
      const inputs = []
      const result = await run({
        model,
        prompt: sum,
        maxOutputTokens: 200,
        tools: { report: tool({ inputSchema: Answer, execute: input => inputs.push(input) }) },
        prepareStep: ({ stepNumber }) => ({ toolChoice: stepNumber === 0 ? { type: 'tool', toolName: 'report' } : 'auto' }),
        stopWhen: stepCountIs(2)
      })
      t.same([(await result.steps).length, inputs.map(isAnswer)], [2, [true]])
    }
  })
}

for (const useResponsesApi of [false, true]) {
  t.test(`LangChain: ${useResponsesApi ? 'Responses' : 'Chat Completions'}`, async t => {
    const chat = new ChatOpenAI({ model, apiKey, configuration: { baseURL }, maxTokens: 200, maxRetries: 0, useResponsesApi })
    for (const method of [undefined, 'functionCalling']) t.ok(isAnswer(await chat.withStructuredOutput(Answer, { method }).invoke(sum)))
    const tools = [{ name: 'report', description: 'Reports a total.', schema: Answer }]
    let reply
    for await (const chunk of await chat.bindTools(tools, { tool_choice: 'report' }).stream(sum)) reply = reply?.concat(chunk) ?? chunk
    t.same(reply.tool_calls.map(call => isAnswer(call.args)), [true])
    const history = [new HumanMessage(sum), reply, new ToolMessage('Noted.', reply.tool_calls[0].id)]
    t.ok((await chat.bindTools(tools).invoke(history)).usage_metadata.output_tokens > 0)
  })
}
