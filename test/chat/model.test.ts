// The library, through the real engine, on the conformance checkpoint.
import assert from 'node:assert/strict'
import t from 'tap'
import { CHECKPOINT } from '../checkpoint/copies.ts'
import { png16 } from '../media/pictures.ts'
import { answer, CASES, complete, fromCase, open, picture, question, untilIdle } from './requests.ts'

const model = await open(t, CHECKPOINT, { maxModelLen: 4096 })
const [START, STEP, END] = [488, 487, 489]
const aboutPicture = question('what is the colour?', picture('images/exact.png'))
const endless = { ignoreEos: true, maxTokens: 3000 }
const spansOf = ({ trace }) => trace.filter(segment => segment.type === 'latent')

t.test('prompts equal the reference', async t => {
  for (const testCase of CASES) {
    const { tokenIds, imageTokens } = await model.tokenize(...fromCase(testCase))
    const expected = testCase.expect.prompt_token_ids
    t.strictSame(
      [tokenIds.join(), imageTokens],
      [expected.join(), expected.filter(id => id === 485).length],
      testCase.name
    )
  }
})

t.test('a long conversation, which is rendered on a thread, has the tokens of its turns', async t => {
  const idsOf = async turns =>
    [...(await model.tokenize({ messages: Array(turns).fill({ role: 'user', content: 'red' }), defaultSystemPrompt: false, addGenerationPrompt: false })).tokenIds]
  t.equal((await idsOf(4096)).join(), Array(4096).fill(await idsOf(1)).join())
})

t.test('a second question skips the picture, and answers as from cold', async t => {
  const testCase = CASES.find(({ name }) => name === 'two spans')
  const [input, options] = fromCase(testCase)
  const runs = []
  for (const cacheScope of ['one', 'one', 'two']) {
    const before = model.engine.stats().imagesEncoded
    const {
      choices: [choice],
      cachedTokens
    } = await complete(model, input, { ...options, cacheScope })
    t.strictSame(choice.tokenIds, testCase.expect.token_ids)
    runs.push([cachedTokens > 0, model.engine.stats().imagesEncoded - before])
  }
  t.strictSame(runs, [
    [false, 1],
    [true, 0],
    [false, 1]
  ])
})

t.test('samples differ, repeat under a seed, and stream as they end up', async t => {
  const options = { n: 4, seed: -7, temperature: 1.5, topK: -1, topP: 1, maxTokens: 24, topLogprobs: 2 }
  const generation = await model.generate(aboutPicture, options)
  const deltas = []
  for await (const batch of generation) deltas.push(...batch)
  const { choices } = await generation.result()
  for (const choice of choices) {
    const own = deltas.filter(delta => delta.index === choice.index)
    t.strictSame(
      own.map(delta => delta.tokenId),
      choice.tokenIds
    )
    t.equal(own.map(delta => delta.content).join(''), choice.content)
    t.strictSame(
      own.flatMap(delta => delta.logprob ?? []),
      choice.logprobs
    )
    t.ok(
      choice.logprobs.every(
        ({ logprob, top }) => top.length === 2 && top[0].logprob >= Math.max(logprob, top[1].logprob)
      )
    )
    t.equal(own.at(-1).finished, choice)
  }
  const replies = choices.map(choice => choice.tokenIds.join())
  t.equal(new Set(replies).size, 4)
  t.strictSame(
    (await complete(model, aboutPicture, options)).choices.map(choice => choice.tokenIds.join()),
    replies
  )
  t.equal((await answer(model, aboutPicture, { ...options, n: 1 })).tokenIds.join(), replies[0])
})

t.test('forced modes hold against a model that is pushed the other way', async t => {
  const sample = async (reasoningMode, bias) =>
    (
      await complete(model, aboutPicture, {
        reasoningMode,
        n: 4,
        seed: 1,
        temperature: 1,
        maxTokens: 24,
        ignoreEos: true,
        logitBias: new Map(bias)
      })
    ).choices
  for (const choice of await sample('text', [[START, 100]])) t.notOk(choice.tokenIds.includes(START))
  for (const [favourite, length] of [[START, 8], [END, 1]]) {
    for (const choice of await sample('vision', [[favourite, 100]])) {
      t.strictSame([choice.reasoningMode, spansOf(choice).map(span => span.length)], ['vision', [length]])
    }
  }
  for (const choice of await sample('interleaved', [
    [START, -100],
    [END, -100]
  ])) {
    t.strictSame(
      [choice.reasoningMode, choice.content, spansOf(choice)],
      ['interleaved', '', [{ type: 'latent', length: 8, stoppedBy: 'budget' }]]
    )
  }
})

t.test('vectors and maps, also for a span that max_tokens cuts', async t => {
  const input = question('compare', picture('images/exact.png'), picture('images/half.png'))
  for (const [maxTokens, length, stoppedBy] of [
    [5, 3, 'budget'],
    [3, 2, 'max_tokens']
  ]) {
    const [span] = spansOf(
      await answer(model, input, {
        reasoningMode: 'vision',
        maxTokens,
        maxLatentTokens: 3,
        returnLatents: true,
        returnLatentMaps: true,
        logitBias: new Map([[END, -100]])
      })
    )
    t.strictSame([span.length, span.stoppedBy, span.vectors.length], [length, stoppedBy, length * 128])
    t.strictSame(
      span.maps.map(({ rows, columns, similarity }) => [rows, columns, similarity.length]),
      [
        [3, 5, 15],
        [4, 2, 8]
      ]
    )
    t.ok(
      span.maps.every(
        ({ similarity }) => similarity.every(value => Math.abs(value) <= 1) && new Set(similarity).size > 1
      )
    )
  }
})

t.test('a stop string ends the reply and its sequence', async t => {
  const options = { temperature: 0, reasoningMode: 'text', ignoreEos: true }
  const { content } = await answer(model, aboutPicture, { ...options, maxTokens: 30 })
  const stop = content.slice(10, 14)
  const { steps } = model.engine.stats()
  const stopped = await answer(model, aboutPicture, { ...options, ...endless, stop: [stop] })
  t.strictSame([stopped.finishReason, stopped.content], ['stop', content.slice(0, content.indexOf(stop))])
  await untilIdle(model)
  t.ok(model.engine.stats().steps - steps < endless.maxTokens)
})

t.test('raw text gets no template, and may end by opening a span', async t => {
  const generation = await model.generate(
    { text: 'the<|latent_start|>' },
    { maxTokens: 3, maxLatentTokens: 2, logitBias: new Map([[END, -100]]) }
  )
  t.equal(generation.prompt.tokenIds.length, 2)
  t.hasStrict((await generation.result()).choices[0], { tokenIds: [STEP, STEP, END], latentLength: 2 })
})

t.test('max_tokens is a ceiling, and a reply may fill the context', async t => {
  const small = await open(t, CHECKPOINT, { maxModelLen: 64 })
  for (const maxTokens of [undefined, -1, 10_000]) {
    t.equal((await answer(small, { tokens: [1, 2, 3, 4] }, { ignoreEos: true, maxTokens })).tokenIds.length, 60)
  }
})

t.test('cancelling', async t => {
  const { steps } = model.engine.stats()
  await t.rejects(model.generate(aboutPicture, { signal: AbortSignal.abort() }), { name: 'AbortError' })

  const controller = new AbortController()
  const aborted = await model.generate(aboutPicture, { ...endless, n: 3, signal: controller.signal })
  await t.rejects(async () => {
    for await (const deltas of aborted) controller.abort(new Error(`Left after ${deltas.length}`))
  }, /Left after/)
  await t.rejects(aborted.result(), /Left after/)

  const left = await model.generate(aboutPicture, endless)
  for await (const deltas of left) if (deltas.length > 0) break
  await t.rejects(left.result(), { name: 'AbortError' })
  await untilIdle(model)
  t.ok(model.engine.stats().steps - steps < endless.maxTokens)

  const closing = await open(t, CHECKPOINT)
  const result = complete(closing, { tokens: [1] }, endless)
  const rejected = t.rejects(result, /closed/)
  await closing.close()
  await rejected
})

t.test('the context is checked after expansion, from headers alone', async t => {
  const headerOnly = { type: 'image', data: png16({ width: 1024, height: 1024, channels: 1, samples: [0] }) }
  const input = question('count', headerOnly, headerOnly, headerOnly, headerOnly)
  const { length } = (await model.tokenize(input)).tokenIds
  await t.rejects(model.generate(input, { maxTokens: 5, beforeDecode: assert.fail }), {
    code: 'context_length_exceeded',
    message: new RegExp(`maximum context length is 4096 tokens.* ${length + 1} tokens .*4096 of them for images`)
  })
  await t.rejects(model.generate({ text: ' the'.repeat(5_000_000) }), {
    code: 'context_length_exceeded',
    message: /at least/
  })
  await t.rejects(
    model.generate(question('count', headerOnly), { beforeDecode: bytes => assert.fail(`${bytes} bytes`) }),
    /3145728 bytes/
  )
  await t.rejects(model.generate(question('count', headerOnly)), {
    name: 'InputError',
    param: 'messages[0].content[0]'
  })
})

t.test('values out of range are refused by name', async t => {
  const refused = {
    n: [{ n: 0 }, { n: 129 }, { n: 1.5 }],
    max_tokens: [{ maxTokens: 0 }],
    min_tokens: [{ minTokens: 5, maxTokens: 4 }],
    temperature: [{ temperature: -1 }, { temperature: NaN }, { temperature: '1' }],
    top_p: [{ topP: 1.1 }],
    top_k: [{ topK: -2 }],
    min_p: [{ minP: 2 }],
    seed: [{ seed: 0.5 }],
    presence_penalty: [{ presencePenalty: 3 }],
    frequency_penalty: [{ frequencyPenalty: -3 }],
    repetition_penalty: [{ repetitionPenalty: 0 }],
    logit_bias: [{ logitBias: new Map([[512, 1]]) }, { logitBias: new Map([[1, 101]]) }],
    stop: [{ stop: [''] }, { stop: 'end' }, { stop: Array(65).fill('a') }],
    stop_token_ids: [{ stopTokens: [512] }],
    tool_choice: [{ toolChoice: 'required' }, { toolChoice: { name: 'f' } }],
    response_format: [{ format: { type: 'json', schema: 'x' } }, { format: { type: 'regex', pattern: '(' } }],
    enable_thinking: [{ thinking: false, reasoningMode: 'vision' }],
    top_logprobs: [{ topLogprobs: 21 }],
    reasoning_mode: [{ reasoningMode: 'fast' }],
    max_latent_tokens: [{ maxLatentTokens: -1 }, { maxLatentTokens: 0, reasoningMode: 'vision' }],
    'mm_processor_kwargs.min_pixels': [{ minPixels: 5000, maxPixels: 4096 }]
  }
  for (const [param, list] of Object.entries(refused)) {
    for (const options of list) {
      await t.rejects(model.generate(aboutPicture, options), { name: 'InputError', param }, param)
    }
  }
  await t.rejects(model.generate(aboutPicture, { max_tokens: 1 }), { name: 'InputError', message: /Write maxTokens/ })
  await t.rejects(model.generate(aboutPicture, { n: 0, names: { n: 'samples' } }), { param: 'samples' })
  const inputs = [
    [{ messages: [] }, 'messages'],
    [{ messages: [{ role: 'robot', content: '' }] }, 'messages[0].role'],
    [question('?', { type: 'image', data: 'photo.jpg' }), 'messages[0].content[0]'],
    ['What is this?', 'input'],
    [{ ...aboutPicture, max_tokens: 1 }, 'max_tokens'],
    [{ ...aboutPicture, continueFinalMessage: true, addGenerationPrompt: true }, 'continue_final_message'],
    [{ ...aboutPicture, tools: [{ name: 'f' }, { name: 'f' }] }, 'tools[1]'],
    [{ text: '' }, 'prompt'],
    [{ tokens: [512] }, 'prompt']
  ]
  for (const [input, param] of inputs) await t.rejects(model.generate(input), { name: 'InputError', param }, param)
})
