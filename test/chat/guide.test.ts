// Formats, calls, modes and budgets through the real engine, on random weights that favour no valid reply.
import assert from 'node:assert/strict'
import fc from 'fast-check'
import t from 'tap'
import { CheckpointCopy } from '../checkpoint/copies.ts'
import { schemas } from '../grammar/schemas.ts'
import { validatorOf } from '../grammar/wander.ts'
import { answer, complete, open, question, TOOL_TEMPLATE } from './requests.ts'

const [START, EOS] = [488, 482]
const hot = { temperature: 2, topK: -1, topP: 1, seed: 1 }
const TAG_TOKENS = [['<tool_call>', 490], ['</tool_call>', 491], ['</think>', 492], ['</reason>', 493]]

/** With `wholeTags`, some tags are single tokens, which a bias can call up. */
async function modelWith ({ latent = true, wholeTags = false, ...options }) {
  const copy = new CheckpointCopy(t)
  copy.write('chat_template.jinja', TOOL_TEMPLATE)
  if (!latent) copy.edit('config.json', config => { for (const key of ['latent_id', 'latent_start_id', 'latent_end_id']) delete config[key] })
  copy.edit('tokenizer.json', ({ added_tokens: added }) => {
    if (wholeTags) added.push(...TAG_TOKENS.map(([content, id]) => ({ ...added.at(-1), content, id, special: false })))
  })
  return await open(t, copy.folder, options)
}

const swimbird = await modelWith({ kvCacheTokens: 512, maxModelLen: 512 })
const wholeTags = await modelWith({ wholeTags: true })
const plain = await modelWith({ latent: false, wholeTags: true })
const ask = question('what?')
const thinking = { ...ask, templateVariables: { think: true } }
const idOf = async text => (await swimbird.tokenize({ text })).tokenIds[0]
const eagerToEnd = [...await Promise.all([...'"]}<'].map(async text => [await idOf(text), 12])), [EOS, 12]]

t.test('every finished answer is valid: batched, preempted, forced into a mode, or after thinking', async t => {
  const settings = fc.constantFrom(
    ...['auto', 'text', 'vision', 'interleaved'].map(reasoningMode => [swimbird, ask, { reasoningMode, thinkingBudget: 30 }]),
    [swimbird, ask, { thinking: false }], [swimbird, { text: 'raw' }, {}], [plain, ask, {}], [plain, thinking, { thinkingBudget: 5 }]
  )
  let finished = 0
  await Promise.all(fc.sample(fc.tuple(schemas, settings), { seed: 1, numRuns: 80 }).map(async ([schema, [model, input, options]], seed) => {
    const isValid = await validatorOf(schema)
    const { choices } = await complete(model, input, { ...hot, ...options, seed, n: 3, maxTokens: 250, logitBias: new Map(eagerToEnd), format: { type: 'json', schema } })
      .catch(error => assert.match(error.message, /admits no answer|cannot be enforced/) ?? { choices: [] })
    for (const { content, reasoningMode, trace } of choices.filter(choice => choice.finishReason === 'stop')) {
      assert.ok(isValid(JSON.parse(content)), content)
      assert.deepEqual(trace.at(-1), { type: 'answer', text: content, tagged: model === swimbird && input === ask })
      if ((options.reasoningMode ?? 'auto') !== 'auto') assert.equal(reasoningMode, options.reasoningMode)
      finished++
    }
  }))
  t.ok(finished > 80, `${finished} finished`)
  t.ok(swimbird.engine.stats().preemptions > 0)
})

t.test('tags inside a constrained answer are data', async t => {
  for (const text of ['a</answer>b<reason><tool_call>', '</answer>', '\n<', '']) {
    for (const [model, input] of [[swimbird, ask], [wholeTags, ask], [plain, ask], [plain, thinking]]) {
      const choice = await answer(model, input, { ...hot, thinking: false, format: { type: 'choice', choices: [text] } })
      t.strictSame([choice.finishReason, choice.content, choice.reasoning], ['stop', text, ''])
    }
  }
})

t.test('a constrained reply may end its reasoning itself, but not the reply', async t => {
  const { choices } = await complete(wholeTags, ask, {
    ...hot, n: 8, maxTokens: 400, format: { type: 'regex', pattern: '\\d{3}' }, logitBias: new Map([[493, 10], [EOS, 100], [START, 2]])
  })
  t.ok(choices.every(({ content, finishReason }) => finishReason === 'stop' && /^\d{3}$/.test(content)))
  t.ok(choices.some(choice => choice.reasoning !== '') && choices.some(choice => choice.latentLength > 0))
})

t.test('a stop string that cuts a constrained answer does not pass it off as whole', async t => {
  const choice = await answer(plain, ask, { format: { type: 'choice', choices: ['red path'] }, stop: [' '] })
  t.hasStrict(choice, { finishReason: 'length', content: 'red', stoppedBy: ' ' })
})

const tools = [
  { name: 'add', parameters: { properties: { terms: { type: 'array', items: { type: 'integer' }, maxItems: 2 } }, required: ['terms'] } },
  { name: 'say "hi"', parameters: { properties: { text: { const: '}\n</tool_call>' } }, required: ['text'] } }
]

t.test('a call is always well formed, and streams as it ends up', async t => {
  const validators = new Map(await Promise.all(tools.map(async ({ name, parameters }) => [name, await validatorOf(parameters)])))
  const calling = new Map([[490, 14], [EOS, 15]])
  const cases = [
    [swimbird, ask, { toolChoice: 'required', thinkingBudget: 12 }],
    [swimbird, ask, { toolChoice: { name: 'add' }, reasoningMode: 'vision' }, 1],
    [wholeTags, ask, { logitBias: calling, thinkingBudget: 12 }],
    [wholeTags, ask, { logitBias: calling, thinking: false, format: { type: 'choice', choices: ['none'] } }],
    [plain, ask, { logitBias: calling, parallelToolCalls: false }, 1],
    [plain, ask, { logitBias: calling, format: { type: 'choice', choices: ['none'] } }],
    [plain, thinking, { toolChoice: 'required', thinkingBudget: 3 }]
  ]
  const counts = new Set()
  for (const [model, input, options, most = Infinity] of cases) {
    const generation = await model.generate({ ...input, tools }, { ...hot, n: 6, maxTokens: 350, frequencyPenalty: 2, ...options })
    const streamed = Array.from({ length: 6 }, () => [])
    for await (const deltas of generation) {
      for (const { index, blocks } of deltas) {
        for (const { type, index: call, id, name, text } of blocks) {
          if (type === 'call') streamed[index][call] = { id, name, arguments: '' }
          if (type === 'arguments') streamed[index][call].arguments += text
        }
      }
    }
    const { choices } = await generation.result()
    t.strictSame(streamed, choices.map(choice => choice.toolCalls ?? []))
    const called = choices.filter(choice => choice.finishReason === 'tool_calls')
    t.ok(called.length > 0 && called.every(({ toolCalls }) =>
      counts.add(toolCalls.length) && toolCalls.length <= most && toolCalls.every(call => validators.get(call.name)(JSON.parse(call.arguments)))))
    if (options.toolChoice !== undefined) t.ok(choices.every(choice => choice.finishReason !== 'stop' && choice.content === ''))
  }
  t.ok(counts.has(2), 'some replies make several calls')
  t.hasStrict(await answer(plain, { ...ask, tools }, { toolChoice: 'none', maxTokens: 1, logitBias: new Map([[490, 100]]) }), { content: '<tool_call>' })
})

t.test('a budget closes the open span or block, and the answer begins', async t => {
  const options = { ...hot, ignoreEos: true, maxTokens: 40, logitBias: new Map([[START, 100], [489, -100]]) }
  const inSpan = await answer(swimbird, ask, { ...options, thinkingBudget: 4 })
  t.hasStrict(inSpan.trace, [{ type: 'latent', length: 3, stoppedBy: 'budget' }, { type: 'answer', tagged: true }])
  t.hasStrict(await answer(swimbird, ask, { ...options, thinking: false }), { reasoningTokens: 0, trace: [{ type: 'answer', tagged: true }] })
  const inBlock = await answer(plain, thinking, { ...hot, maxTokens: 20, ignoreEos: true, thinkingBudget: 6, logitBias: new Map([[492, -100]]) })
  t.strictSame([inBlock.tokenIds.indexOf(492), inBlock.trace.map(segment => segment.type)], [6, ['reason', 'answer']])
})

t.test('vision never spells <reason>, also in a raw reply', async t => {
  const spelling = await Promise.all([...'<reason>'].map(idOf))
  const pushed = { temperature: 0, reasoningMode: 'vision', ignoreEos: true, maxLatentTokens: 1, maxTokens: 60, frequencyPenalty: 2 }
  // Each letter is the favourite once the one before it has been penalised.
  const logitBias = new Map(spelling.map((id, index) => [id, 100 - index / 5]))
  const raw = await answer(swimbird, { text: 'raw' }, { ...pushed, logitBias })
  t.match(raw.content, /^\n<answer>/)
  t.notMatch(raw.content, '<reason>')
})

t.test('a stop token waits for min_tokens', async t => {
  const red = await idOf('red')
  const choice = await answer(plain, ask, { stopTokens: [red], minTokens: 4, logitBias: new Map([[red, 100]]) })
  t.strictSame([choice.tokenIds.indexOf(red), choice.finishReason, choice.stoppedBy], [4, 'stop', red])
})
