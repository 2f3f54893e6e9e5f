import { createOpenAICompatible } from '@ai-sdk/openai-compatible'
import { ChatOpenAI, OpenAI as LangChainCompletions } from '@langchain/openai'
import { generateText, streamText } from 'ai'
import OpenAI from 'openai'
import t from 'tap'
import { startServer } from '../helpers/server.ts'
import { ask, dataUrl, imageFile, post } from './client.ts'

const apiKey = 'key'
const { url, close } = await startServer({ apiKeys: [apiKey] })
t.setTimeout(300_000)
t.teardown(close)

const baseURL = `${url}/v1`
const picture = imageFile('exact.png')
const question = 'is user red second image user?'
const request = { model: 'swimbird', ...ask(question, [dataUrl(picture)], { max_tokens: 40 }) }
const { body: expected } = await post(
  url,
  { ...request, logprobs: true },
  { headers: { authorization: `Bearer ${apiKey}` } }
)
const [choice] = expected.choices
const { content } = choice.message
t.ok(content.length > 0 && choice.latent_length > 0, 'the reply has text and a span')

t.test('openai', async t => {
  const client = new OpenAI({ baseURL, apiKey })
  t.same((await client.chat.completions.create({ ...request, logprobs: true })).choices, expected.choices)

  const final = await client.chat.completions
    .stream({ ...request, logprobs: true, n: 2, stream_options: { include_usage: true } })
    .finalChatCompletion()
  for (const streamed of final.choices) {
    t.same(
      [streamed.message.content, streamed.logprobs.content, streamed.trace, streamed.latent_length],
      [content, choice.logprobs.content, choice.trace, choice.latent_length]
    )
  }
  t.equal(final.usage.completion_tokens, 2 * expected.usage.completion_tokens)

  t.equal((await client.models.list()).data[0].id, expected.model)
  await t.rejects(client.chat.completions.create({ ...request, top_p: 3 }), { status: 400, param: 'top_p' })
  await t.rejects(new OpenAI({ baseURL, apiKey: 'wrong' }).models.list(), { status: 401, code: 'invalid_api_key' })
})

t.test('Vercel AI SDK', async t => {
  const call = {
    model: createOpenAICompatible({ name: 'swimbird', baseURL, apiKey, includeUsage: true })('swimbird'),
    messages: [
      {
        role: 'user',
        content: [
          { type: 'image', image: picture },
          { type: 'text', text: question }
        ]
      }
    ],
    temperature: 0,
    maxOutputTokens: 40
  }
  for (const result of [await generateText(call), streamText(call)]) {
    t.same(
      [await result.text, await result.finishReason, (await result.usage).totalTokens],
      [content, choice.finish_reason, expected.usage.total_tokens]
    )
  }
})

t.test('LangChain', async t => {
  const settings = {
    model: 'swimbird',
    apiKey,
    configuration: { baseURL },
    temperature: 0,
    maxTokens: 40,
    maxRetries: 0
  }
  const chat = new ChatOpenAI(settings)
  let joined
  for await (const chunk of await chat.stream(request.messages)) joined = joined?.concat(chunk) ?? chunk
  for (const message of [await chat.invoke(request.messages), joined]) {
    t.same([message.content, message.usage_metadata.total_tokens], [content, expected.usage.total_tokens])
  }
  await t.rejects(chat.invoke('a b '.repeat(20_000)), { name: 'ContextOverflowError' })

  const completions = new LangChainCompletions(settings)
  const { generations } = await completions.generate(['the red sign', 'how many'])
  t.same(
    generations.map(([{ text }]) => text),
    [await completions.invoke('the red sign'), await completions.invoke('how many')]
  )
})
