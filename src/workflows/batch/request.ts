import { createReadStream } from 'node:fs'
import { text } from 'node:stream/consumers'
import { InputError } from '../../input-error.ts'
import { utf8Text } from '../input/text.ts'
import type { ItemRequest } from './item.ts'

export interface RequestOptions {
  /** In place of the model that a request names. */
  model?: string
  maxTokens?: number
  temperature?: number
  schema?: object
  extraBody?: object
}

/** A JSON schema, bare or inside OpenAI's `response_format` or its `json_schema`. */
export async function readSchema (path: string): Promise<object> {
  let value
  try {
    value = JSON.parse(await text(utf8Text(createReadStream(path), path)))
  } catch (error) {
    throw new InputError(`The schema in ${path} cannot be read: ${(error as Error).message}`)
  }
  // Unwrapped, its keys would be unknown keywords, and would constrain nothing.
  const schema = value?.json_schema?.schema ?? value?.schema ?? value
  if (typeof schema === 'object' && schema !== null && !Array.isArray(schema)) return schema
  throw new InputError(`The schema in ${path} is not a JSON object`)
}

/** The options fill in what a request leaves out, and `extraBody` wins over both. */
export function bodyFor ({ route, body }: ItemRequest, options: RequestOptions, listedModel: string): object {
  const { model, maxTokens, temperature, schema, extraBody } = options
  const named = { name: 'answer', schema }
  const defaults = route === 'responses'
    ? { max_output_tokens: maxTokens, text: schema && { format: { type: 'json_schema', ...named } } }
    : { max_tokens: maxTokens, response_format: schema && { type: 'json_schema', json_schema: named } }
  const whole = { stream: undefined, stream_options: undefined }
  return { model: listedModel, temperature, ...defaults, ...body, ...model && { model }, ...extraBody, ...whole }
}
