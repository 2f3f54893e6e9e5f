// Validates replies and stream events against OpenAI's published schema, which is not part of this project.
// Usage: node --import tsx test/sdk/openai-schema.ts PATH, where PATH is openapi.json of github.com/openai/openai-openapi.
import { readFileSync } from 'node:fs'
import { Ajv2020 } from 'ajv/dist/2020.js'
import { eventsOf } from '../formats/scripted.ts'
import { startServer } from '../helpers/server.ts'
import { dataUrl, send } from '../server/client.ts'

/** The document is OpenAPI 3.1, but still has 3.0's `nullable` in places. */
function withoutNullable (_key: string, value) {
  if (value?.nullable !== true) return value
  const { nullable, ...schema } = value
  return { anyOf: [schema, { type: 'null' }] }
}

const { components } = JSON.parse(readFileSync(process.argv[2], 'utf8').replaceAll('"$recursive', '"x-recursive'), withoutNullable)
const ajv = new Ajv2020({ strict: false, validateFormats: false, validateSchema: false }).addSchema({ components }, 'openai')
const eventSchemas = new Map(components.schemas.ResponseStreamEvent.anyOf.map(({ $ref }) => {
  const name = $ref.split('/').at(-1)
  return [components.schemas[name].properties?.type.enum[0], name]
}))

const counts: Record<string, number> = {}
function validate (name: string, value: unknown) {
  counts[name] = (counts[name] ?? 0) + 1
  if (ajv.validate(`openai#/components/schemas/${name}`, value)) return
  console.error(`${name}: ${ajv.errorsText()}\n${JSON.stringify(value)}`)
  process.exitCode = 1
}

const { url, close } = await startServer({ checkpoint: 'demo' })
const image = dataUrl(readFileSync(new URL('../../models/demo/samples/add.png', import.meta.url)))
const text = 'Add the number on the orange box and the number on the yellow sign.'
const schema = { type: 'object', properties: { even: { type: 'boolean' } }, required: ['even'], additionalProperties: false }
const tool = { name: 'report', parameters: schema }
const messages = [{ role: 'user', content: [{ type: 'image_url', image_url: { url: image } }, { type: 'text', text }] }]
const input = [{ role: 'user', content: [{ type: 'input_image', image_url: image }, { type: 'input_text', text }] }]

const ROUTES = [{
  path: '/v1/chat/completions',
  whole: 'CreateChatCompletionResponse',
  event: () => 'CreateChatCompletionStreamResponse',
  requests: [
    {},
    { n: 2, logprobs: true, top_logprobs: 2, max_tokens: 20, return_latents: true, return_token_ids: true },
    { response_format: { type: 'json_schema', json_schema: { name: 'x', schema } } },
    { tools: [{ type: 'function', function: tool }], tool_choice: 'required' }
  ].map(fields => ({ messages, max_tokens: 200, stream_options: { include_usage: true, continuous_usage_stats: true }, ...fields }))
}, {
  path: '/v1/completions',
  whole: 'CreateCompletionResponse',
  // The schema has no shape for these chunks, and the whole reply's allows no null `finish_reason`.
  event: chunk => chunk.choices[0].finish_reason && 'CreateCompletionResponse',
  requests: [{ prompt: ['What', 'Add'], max_tokens: 5, logprobs: 2 }]
}, {
  path: '/v1/responses',
  whole: 'Response',
  event: event => eventSchemas.get(event.type) ?? `no schema for ${event.type}`,
  requests: [
    { instructions: 'Be brief.', metadata: { a: 'b' }, temperature: 0 },
    { reasoning: { effort: 'low', summary: 'auto' }, top_logprobs: 2 },
    { max_output_tokens: 20 },
    { text: { format: { type: 'json_schema', name: 'x', schema } } },
    { tools: [{ type: 'function', ...tool }], tool_choice: { type: 'function', name: 'report' } }
  ].map(fields => ({ input, max_output_tokens: 200, ...fields }))
}]

for (const { path, whole, event, requests } of ROUTES) {
  for (const request of requests) {
    validate(whole, await (await send(url, request, { path })).json())
    for (const data of eventsOf(await (await send(url, { ...request, stream: true }, { path })).text())) {
      if (event(data)) validate(event(data), data)
    }
  }
  validate('ErrorResponse', await (await send(url, {}, { path })).json())
}
validate('ListModelsResponse', await (await fetch(`${url}/v1/models`)).json())
await close()
console.table(counts)
console.log(process.exitCode ? 'failed' : 'passed')
