// What the model is asked, for requests as real clients write them.
import t from 'tap'
import { buildApp } from '../../src/server/app.ts'
import { loadTestModel } from '../helpers/server.ts'
import { CHAT, post } from '../server/client.ts'
import { scriptedServer } from './scripted.ts'

const RESPONSES = '/v1/responses'
const MESSAGES = '/v1/messages'
const server = await scriptedServer()
t.teardown(server.close)

const hello = [{ role: 'user', content: 'Hello' }]
const SMALLEST = { [CHAT]: { messages: hello }, [RESPONSES]: { input: 'Hello' }, [MESSAGES]: { messages: hello } }
const ask = (path: string, fields: object, to = server) => post(to.url, { ...SMALLEST[path], ...fields }, { path })

/** As plain data, with a file's bytes as text, and content always a list. */
async function asked (path: string, fields: object, to = server) {
  const { status, body, headers } = await (fields instanceof FormData ? post(to.url, fields) : ask(path, fields, to))
  if (status !== 200) throw new Error(body.error.message)
  const { input, options: { signal, account, cacheScope, names, ...options } } = to.asked
  const plain = JSON.parse(JSON.stringify({ input, options }, (key, value) => {
    if (key === 'source') return undefined
    if (key === 'content' && typeof value === 'string') return value ? [{ type: 'text', text: value }] : []
    return value?.type === 'Buffer' ? Buffer.from(value.data).toString() : value
  }))
  return { ...plain, names, ignored: headers.get('x-ignored-fields') }
}

// Long enough to be lifted out of the JSON.
const bytes = (name: string) => name.repeat(3000)
const base64 = (name: string) => Buffer.from(bytes(name)).toString('base64')
const link = (name: string) => `data:application/octet-stream;base64,${base64(name)}`
const text = (text: string, type = 'text') => ({ type, text })
const schema = { type: 'object', properties: { url: { const: link('S') } } }
const input = { url: link('A'), data: base64('B') }
const cached = { cache_control: { type: 'ephemeral' } }

t.test('one agent conversation, in three APIs', async t => {
  const expected = {
    input: {
      messages: [
        { role: 'system', content: [text('Be brief.')] },
        {
          role: 'user',
          content: [{ type: 'image', data: bytes('I') }, { type: 'file', data: bytes('P') }, { type: 'video', data: bytes('V') }, text('What?')]
        },
        {
          role: 'assistant',
          content: [text('Looking.')],
          toolCalls: [{ id: 'a', name: 'zoom', arguments: JSON.stringify(input) }, { id: 'b', name: 'zoom', arguments: '{}' }]
        },
        { role: 'tool', toolCallId: 'a', content: [text('Here:'), { type: 'image', data: bytes('Z') }] },
        { role: 'tool', toolCallId: 'b', content: [] },
        { role: 'user', content: [text('Go on.')] }
      ],
      tools: [{ name: 'zoom', description: 'Zooms.', parameters: schema, strict: true }]
    },
    options: { maxTokens: 9, toolChoice: { name: 'zoom' }, parallelToolCalls: false, format: { type: 'json', schema }, thinking: false },
    ignored: null
  }
  const tool = { name: 'zoom', description: 'Zooms.', parameters: schema, strict: true }
  const video = { type: 'video_url', video_url: { url: link('V') } }
  const requests = {
    [CHAT]: {
      messages: [
        { role: 'developer', content: 'Be brief.' },
        {
          role: 'user',
          name: 'Ann',
          content: [
            { type: 'image_url', image_url: { url: link('I'), detail: 'auto' } },
            { type: 'file', file: { filename: 'a.pdf', file_data: link('P') } },
            video,
            { ...text('What?'), ...cached }
          ]
        },
        {
          role: 'assistant',
          content: 'Looking.',
          refusal: null,
          reasoning_content: 'Hm.',
          tool_calls: [
            { id: 'a', type: 'function', function: { name: 'zoom', arguments: JSON.stringify(input) } },
            { id: 'b', index: 1, function: { name: 'zoom', arguments: {} } }
          ]
        },
        { role: 'tool', tool_call_id: 'a', content: [text('Here:'), { type: 'image_url', image_url: link('Z') }] },
        { role: 'tool', tool_call_id: 'b', name: 'zoom', content: null },
        { role: 'user', content: 'Go on.' }
      ],
      tools: [{ type: 'function', function: tool }],
      tool_choice: { type: 'function', function: { name: 'zoom' } },
      parallel_tool_calls: false,
      response_format: { type: 'json_schema', json_schema: { name: 'x', strict: true, schema } },
      max_completion_tokens: 9,
      reasoning_effort: 'none',
      store: false
    },
    [RESPONSES]: {
      instructions: 'Be brief.',
      input: [
        {
          role: 'user',
          content: [
            { type: 'input_image', image_url: link('I'), detail: 'auto', file_id: null },
            { type: 'input_file', filename: 'a.pdf', file_data: base64('P') },
            video,
            text('What?', 'input_text')
          ]
        },
        { type: 'reasoning', id: 'rs_1', summary: [], content: [text('Hm.', 'reasoning_text')], encrypted_content: null },
        { type: 'item_reference', id: 'rs_2' },
        { type: 'message', id: 'm', role: 'assistant', status: 'completed', content: [{ ...text('Looking.', 'output_text'), annotations: [] }] },
        { type: 'function_call', id: 'fc', call_id: 'a', name: 'zoom', arguments: JSON.stringify(input) },
        { type: 'function_call', call_id: 'b', name: 'zoom', arguments: '{}' },
        { type: 'function_call_output', call_id: 'a', output: [text('Here:', 'input_text'), { type: 'input_image', image_url: link('Z') }] },
        { type: 'function_call_output', call_id: 'b', output: '' },
        { role: 'user', content: 'Go on.' }
      ],
      tools: [{ type: 'function', ...tool }],
      tool_choice: { type: 'function', name: 'zoom' },
      parallel_tool_calls: false,
      text: { format: { type: 'json_schema', name: 'x', strict: true, schema } },
      max_output_tokens: 9,
      reasoning: { effort: 'none' },
      include: ['reasoning.encrypted_content'],
      previous_response_id: null,
      store: true
    },
    [MESSAGES]: {
      system: [{ ...text('Be brief.'), ...cached }],
      messages: [
        {
          role: 'user',
          content: [
            { type: 'image', source: { type: 'base64', media_type: 'image/png', data: base64('I') } },
            { type: 'document', source: { type: 'url', url: link('P') }, citations: { enabled: false } },
            video,
            text('What?')
          ]
        },
        {
          role: 'assistant',
          content: [
            { type: 'thinking', thinking: 'Hm.', signature: 'x' },
            { type: 'redacted_thinking', data: 'x' },
            { ...text('Looking.'), citations: null },
            { type: 'tool_use', id: 'a', name: 'zoom', input },
            { type: 'tool_use', id: 'b', name: 'zoom', input: {} }
          ]
        },
        {
          role: 'user',
          content: [
            { type: 'tool_result', tool_use_id: 'a', content: [text('Here:'), { type: 'image', source: { type: 'base64', data: base64('Z') } }] },
            { type: 'tool_result', tool_use_id: 'b', is_error: false },
            text('Go on.')
          ]
        }
      ],
      tools: [{ name: 'zoom', description: 'Zooms.', input_schema: schema, strict: true, ...cached }],
      tool_choice: { type: 'tool', name: 'zoom', disable_parallel_tool_use: true },
      output_config: { format: { type: 'json_schema', schema } },
      max_tokens: 9,
      thinking: { type: 'disabled' },
      metadata: { user_id: 'x' }
    }
  }
  for (const [path, request] of Object.entries(requests)) {
    const { names, ...actual } = await asked(path, request)
    t.strictSame(actual, expected, path)
  }
})

t.test('our fields, in every API', async t => {
  const cases = [
    [{ repeat_penalty: 2, stop_token_ids: [3] }, { repetitionPenalty: 2, stopTokens: [3] }],
    [{ include_stop_str_in_output: true, skip_special_tokens: false }, { includeStopString: true, skipSpecialTokens: false }],
    [{ mm_processor_kwargs: { size: { shortest_edge: 1, longest_edge: 2 }, fps: 0.5 } }, { minPixels: 1, maxPixels: 2, fps: 0.5 }],
    [{ chat_template_kwargs: { enable_thinking: false } }, { thinking: false }],
    [{ enable_thinking: true, reasoning_effort: 'none' }, { thinking: false }],
    [{ reasoning_effort: 'high', thinking_token_budget: 5, reasoning_mode: 'text' }, { thinkingBudget: 5, reasoningMode: 'text' }],
    [{ thinking: { type: 'enabled', budget_tokens: 6 } }, { thinking: true, thinkingBudget: 6 }],
    [{ response_format: { type: 'json_object' } }, { format: { type: 'json' } }],
    [{ structured_outputs: { json: '{"const": 1}' } }, { format: { type: 'json', schema: { const: 1 } } }],
    [{ structured_outputs: { regex: 'a', json: null }, response_format: { type: 'text' } }, { format: { type: 'regex', pattern: 'a' } }],
    [{ structured_outputs: { choice: ['a'] } }, { format: { type: 'choice', choices: ['a'] } }],
    [{ structured_outputs: { grammar: 'g' } }, { format: { type: 'grammar', grammar: 'g' } }]
  ]
  const template = { default_system_prompt: false, add_generation_prompt: false, continue_final_message: true, chat_template_kwargs: { a: 1 } }
  for (const path of Object.keys(SMALLEST)) {
    for (const [fields, options] of cases) t.strictSame((await asked(path, fields)).options, options, `${path} ${JSON.stringify(fields)}`)
    t.has((await asked(path, template)).input, {
      defaultSystemPrompt: false, addGenerationPrompt: false, continueFinalMessage: true, templateVariables: { a: 1 }
    })
  }
})

t.test('parts', async t => {
  const content = async (path, ...content) => (await asked(path, { messages: [{ role: 'user', content }] })).input.messages[0].content
  t.strictSame(
    await content(
      CHAT,
      { type: 'image_url', min_pixels: 1, max_pixels: 2, image_url: { url: link('I'), max_pixels: 3 } },
      { type: 'video', video: [link('1'), link('2')] }
    ),
    [{ type: 'image', data: bytes('I'), minPixels: 1, maxPixels: 3 }, { type: 'frames', frames: [bytes('1'), bytes('2')] }]
  )
  t.strictSame(
    await content(
      MESSAGES,
      { type: 'document', title: 'Notes', source: { type: 'text', media_type: 'text/plain', data: bytes('no stops ') } },
      { type: 'document', source: { type: 'content', content: [text('a')] } },
      { type: 'video', source: { type: 'base64', data: base64('V') } }
    ),
    [text('Notes\n'), text(`${bytes('no stops ')}\n\n`), text('a'), text('\n\n'), { type: 'video', data: bytes('V') }]
  )
  t.strictSame(await content(MESSAGES, { type: 'tool_result', is_error: true, content: 'No.' }), [text('Error: '), text('No.')])

  const form = new FormData()
  for (const name of ['file', 'video', 'image']) form.append(name, new Blob([name]))
  form.append('prompt', '{"a": 1}')
  form.append('structured_outputs', '{"choice": ["a"]}')
  t.has(await asked(CHAT, form), {
    input: { messages: [{ content: [...['file', 'video', 'image'].map(type => ({ type, data: type })), text('{"a": 1}')] }] },
    options: { format: { choices: ['a'] } }
  })
})

t.test("each API's own rules", async t => {
  const prefill = content => ({ messages: [...hello, { role: 'assistant', content }] })
  t.equal((await asked(MESSAGES, prefill('The answer is'))).input.continueFinalMessage, true)
  t.strictSame((await asked(MESSAGES, prefill(''))).input, (await asked(MESSAGES, {})).input)
  t.equal((await asked(CHAT, prefill('The answer is'))).input.continueFinalMessage, undefined)
  t.has(await asked(MESSAGES, { stop_sequences: ['x'], tool_choice: { type: 'any' } }), {
    options: { stop: ['x'], toolChoice: 'required' }, names: { stop: 'stop_sequences' }
  })
  const tools = ['a', 'b'].map(name => ({ type: 'function', function: { name } }))
  const allowed = await asked(CHAT, { tools, tool_choice: { type: 'allowed_tools', allowed_tools: { mode: 'required', tools: [tools[1]] } } })
  t.strictSame([allowed.input.tools, allowed.options], [[{ name: 'b' }], { toolChoice: 'required' }])
})

t.test('what would change the answer, and is not built, gets a 400 that names it', async t => {
  const part = fields => ({ messages: [{ role: 'user', content: [{ type: 'image_url', image_url: link('I'), ...fields }] }] })
  const block = block => ({ messages: [{ role: 'user', content: [block] }] })
  const result = content => ({ type: 'search_result', content })
  const cases = [
    ...Object.entries({ lora_path: 'x', ebnf: 'x', include_reasoning: false, n_predict: 5, typical_p: 0.5, options: { seed: 1 } })
      .map(([name, value]) => [CHAT, name, { [name]: value }]),
    [CHAT, 'mm_processor_kwargs.do_resize', { mm_processor_kwargs: { do_resize: false } }],
    [CHAT, 'mm_processor_kwargs.size.height', { mm_processor_kwargs: { size: { height: 1 } } }],
    [CHAT, 'messages[0].content[0].resized_width', part({ resized_width: 9 })],
    [CHAT, 'messages[0].content[0].file.file_id', block({ type: 'file', file: { file_id: 'x' } })],
    [CHAT, 'messages[0].content[1]', { messages: [{ role: 'user', content: Array(2).fill({ type: 'video', video: Array(400).fill('x') }) }] }],
    [CHAT, 'tools[0]', { tools: [{ type: 'custom', custom: {} }] }],
    [CHAT, 'tools[0].function.name', { tools: [{ type: 'function', function: {} }] }],
    [CHAT, 'response_format.json_schema', { response_format: { type: 'json_schema' } }],
    [CHAT, 'structured_outputs', { response_format: { type: 'json_object' }, structured_outputs: { regex: 'a' } }],
    [CHAT, 'structured_outputs.json', { structured_outputs: { json: '{' } }],
    [RESPONSES, 'previous_response_id', { previous_response_id: 'resp_1' }, /history/],
    [RESPONSES, 'input[0]', { input: [{ type: 'item_reference', id: 'msg_1' }] }, /store: false/],
    [RESPONSES, 'input[0]', { input: [{ type: 'web_search_call' }] }],
    [RESPONSES, 'tools[0]', { tools: [{ type: 'web_search' }] }],
    [RESPONSES, 'background', { background: true }],
    [RESPONSES, 'n', { n: 2 }],
    [MESSAGES, 'tools[0]', { tools: [{ type: 'bash_20250124', name: 'bash' }] }],
    [MESSAGES, 'tool_choice.name', { tool_choice: { type: 'tool' } }],
    [MESSAGES, 'messages[0].content[0].source', block({ type: 'image', source: 'x' })],
    [MESSAGES, 'messages[0].content[0].content[0].content[0].content', block(result([result([result([null])])]))]
  ]
  for (const [path, param, fields, message = /./] of cases) {
    t.match(await ask(path, fields), { status: 400, body: { error: { param: new RegExp(`^${param.replace(/[[\]]/g, '\\$&')}$`), message } } }, param)
  }
  t.equal((await asked(CHAT, { echo: false, typical_p: 1, lora_path: null, options: {}, best_of: 1 })).ignored, null)
})

t.test('other unknown fields are named in a header', async t => {
  const message = { ...hello[0], colour: 'red' }
  const fields = { messages: [message, message], max_token: 1, stream_options: { include_usge: true }, constructor: Object.name }
  const ignored = async body => (await post(server.url, JSON.stringify(body))).headers.get('x-ignored-fields')
  t.equal(await ignored(fields), 'messages[0].colour, max_token, stream_options.include_usge, constructor')
  t.equal(await ignored({ messages: hello, 'a,\r\nSet-Cookie: é\ud83d': 1 }), 'a%2C%0D%0ASet-Cookie%3A%20%C3%A9%EF%BF%BD')
  const many = Object.fromEntries(Array.from({ length: 1000 }, (_, i) => [`${i}${'語'.repeat(200)}`, 1]))
  t.ok((await ignored({ messages: hello, ...many })).length < 2100, 'which fits in the buffers of proxies')
  t.equal((await ask(CHAT, { ...many, lora_path: 'x' })).status, 400)
  t.equal((await ask(MESSAGES, { max_token: 1 })).headers.get('x-ignored-fields'), 'max_token')
})

t.test("the operator's defaults and names", async t => {
  const defaultRequest = { max_completion_tokens: 5, enable_thinking: false, mm_processor_kwargs: { max_pixels: 4096 } }
  const named = await scriptedServer({ defaultRequest, servedNames: ['bird', 'alias'] })
  t.teardown(named.close)
  for (const path of Object.keys(SMALLEST)) {
    t.strictSame((await asked(path, { model: 'alias' }, named)).options, { maxTokens: 5, maxPixels: 4096, thinking: false })
    t.strictSame(
      (await asked(path, { max_tokens: 6, reasoning_mode: 'vision', mm_processor_kwargs: { fps: 1 } }, named)).options,
      { maxTokens: 6, maxPixels: 4096, fps: 1, reasoningMode: 'vision' },
      'lose to the caller, under any name'
    )
    t.match(await ask(path, { model: 'gpt-4o' }, named), { status: 404, body: { error: { code: 'model_not_found' } } })
  }
  const [card] = (await (await fetch(`${named.url}/v1/models`)).json()).data
  t.match((await ask(CHAT, {}, named)).body, { model: 'bird', system_fingerprint: card.fingerprint })
  t.not((await ask(CHAT, {})).body.system_fingerprint, card.fingerprint, 'defaults change the fingerprint')
  t.equal((await fetch(`${named.url}/v1/models/gpt-4o`)).status, 404)

  const model = await loadTestModel()
  t.teardown(() => model.close())
  for (const [name, value] of Object.entries({ max_token: 1, temperature: 9, top_p: 'high', stream: true, lora_path: 'x' })) {
    await t.rejects(buildApp(model, { defaultRequest: { [name]: value }, logLevel: 'silent' }), { message: new RegExp(`^--default-request: \`?${name}`) })
  }
})

t.test("Anthropic's errors, wherever they arise", async t => {
  const keyed = await scriptedServer({ apiKeys: ['key'] })
  t.teardown(keyed.close)
  const headers = { 'x-api-key': 'key' }
  const cases = [
    [401, 'authentication_error', SMALLEST[MESSAGES], { headers: { 'x-api-key': 'wrong' } }],
    [403, 'permission_error', SMALLEST[MESSAGES], { headers: { ...headers, origin: 'https://example.com' } }],
    [400, 'invalid_request_error', '{', { headers }],
    [400, 'invalid_request_error', {}, { headers, path: `${MESSAGES}/count_tokens?beta=true` }],
    [404, 'not_found_error', {}, { headers, path: `${MESSAGES}/batches` }]
  ]
  for (const [status, type, body, options] of cases) {
    t.match(await post(keyed.url, body, { path: MESSAGES, ...options }), { status, body: { type: 'error', error: { type } } })
  }
  t.equal((await post(keyed.url, SMALLEST[MESSAGES], { path: MESSAGES, headers })).status, 200)
})
