// From the shared request fields to the chat layer's options.
import type { AnswerFormat, Conversation, FieldNames, GenerateOptions, Message, Tool } from '../../chat/types.ts'
import { InputError } from '../../input-error.ts'
import type { ResponseFormat, SharedFields } from './fields.ts'
import { required } from './schema.ts'

/** A schema sent as text is parsed in one go, so it has a limit of its own. */
const MAX_SCHEMA_TEXT = 1 << 18

export type NamedOptions = GenerateOptions & { names: FieldNames }

/** Sets an option that has several names, and notes the one used for error messages. A later call wins. */
export function setOption<Key extends keyof GenerateOptions> (
  options: NamedOptions, key: Key, name: string, value: NamedOptions[Key] | null | undefined
): void {
  if (value == null) return
  options[key] = value
  options.names[key] = name
}

function toLogitBias (wire: Record<string, number>): Map<number, number> {
  return new Map(
    Object.entries(wire).map(([token, bias]) => {
      if (!/^\d+$/.test(token)) {
        throw new InputError('The keys of `logit_bias` must be token ids.', { param: 'logit_bias' })
      }
      return [Number(token), bias]
    })
  )
}

function parseSchema (text: string, param: string): Record<string, unknown> {
  if (text.length > MAX_SCHEMA_TEXT) {
    throw new InputError(`\`${param}\` has more than ${MAX_SCHEMA_TEXT} characters. Send it as an object.`, { param })
  }
  try {
    return JSON.parse(text) ?? required(null, param)
  } catch {
    throw new InputError(`\`${param}\` must be a JSON schema, as an object or as JSON text.`, { param })
  }
}

export function setResponseFormat (options: NamedOptions, name: string, wire: ResponseFormat | null | undefined): void {
  if (wire == null) return
  const { type, json_schema: named } = wire
  // llama.cpp takes a schema beside `json_object`, and OpenAI a `json_schema` that has only a name.
  const schema = (named ?? wire).schema ?? undefined
  if (type === 'json_schema' && named == null) required(schema, `${name}.${name === 'response_format' ? 'json_schema' : 'schema'}`)
  options.format = type === 'text' ? undefined : { type: 'json', schema }
  options.names.format = name
}

function setStructuredOutputs (options: NamedOptions, wire: NonNullable<SharedFields['structured_outputs']>): void {
  const { json, regex, choice, grammar } = wire
  const formats = Object.entries<AnswerFormat | false>({
    json: json != null && { type: 'json', schema: typeof json === 'string' ? parseSchema(json, 'structured_outputs.json') : json },
    json_object: wire.json_object === true && { type: 'json' },
    regex: regex != null && { type: 'regex', pattern: regex },
    choice: choice != null && { type: 'choice', choices: choice },
    grammar: grammar != null && { type: 'grammar', grammar }
  }).filter(([, format]) => format)
  const [first] = formats
  if (first === undefined || formats.length > 1 || options.format !== undefined) {
    throw new InputError(
      '`structured_outputs` takes exactly one of `json`, `regex`, `choice` and `grammar`, and no `response_format` beside it.',
      { param: 'structured_outputs' }
    )
  }
  setOption(options, 'format', `structured_outputs.${first[0]}`, first[1] as AnswerFormat)
}

function setThinking (options: NamedOptions, request: SharedFields): void {
  const { reasoning, thinking } = request
  const inTemplate = request.chat_template_kwargs?.enable_thinking
  const ofEffort = (effort?: string | null): false | undefined => (effort === 'none' ? false : undefined)
  if (inTemplate != null && typeof inTemplate !== 'boolean') {
    const param = 'chat_template_kwargs.enable_thinking'
    throw new InputError(`\`${param}\` must be of type boolean.`, { param, code: 'invalid_type' })
  }
  const switches = Object.entries({
    'chat_template_kwargs.enable_thinking': inTemplate,
    enable_thinking: request.enable_thinking,
    reasoning_effort: ofEffort(request.reasoning_effort),
    'reasoning.effort': ofEffort(reasoning?.effort),
    'reasoning.enabled': reasoning?.enabled,
    thinking: thinking && thinking.type !== 'disabled'
  })
  // Thinking is the default, so of two switches the one that turns it off is the one that was meant.
  for (const [name, isOn] of switches) if (options.thinking !== false) setOption(options, 'thinking', name, isOn)
  setOption(options, 'thinkingBudget', 'reasoning.max_tokens', reasoning?.max_tokens)
  setOption(options, 'thinkingBudget', 'thinking.budget_tokens', thinking?.budget_tokens)
  setOption(options, 'thinkingBudget', 'thinking_token_budget', request.thinking_token_budget)
}

export function readOptions (request: SharedFields): NamedOptions {
  const media = request.mm_processor_kwargs
  const options: NamedOptions = {
    names: {},
    maxTokens: request.max_tokens ?? undefined,
    minTokens: request.min_tokens ?? undefined,
    ignoreEos: request.ignore_eos ?? undefined,
    temperature: request.temperature ?? undefined,
    topP: request.top_p ?? undefined,
    topK: request.top_k ?? undefined,
    minP: request.min_p ?? undefined,
    seed: request.seed ?? undefined,
    presencePenalty: request.presence_penalty ?? undefined,
    frequencyPenalty: request.frequency_penalty ?? undefined,
    logitBias: request.logit_bias == null ? undefined : toLogitBias(request.logit_bias),
    stop: request.stop ? [request.stop].flat() : undefined,
    stopTokens: request.stop_token_ids ?? undefined,
    includeStopString: request.include_stop_str_in_output ?? undefined,
    skipSpecialTokens: request.skip_special_tokens ?? undefined,
    reasoningMode: request.reasoning_mode ?? undefined,
    maxLatentTokens: request.max_latent_tokens ?? undefined,
    returnLatents: request.return_latents ?? undefined,
    returnLatentMaps: request.return_latent_maps ?? undefined,
    fps: media?.fps ?? undefined
  }
  setOption(options, 'maxTokens', 'max_completion_tokens', request.max_completion_tokens)
  setOption(options, 'repetitionPenalty', 'repeat_penalty', request.repeat_penalty)
  setOption(options, 'repetitionPenalty', 'repetition_penalty', request.repetition_penalty)
  setOption(options, 'minPixels', 'mm_processor_kwargs.size.shortest_edge', media?.size?.shortest_edge)
  setOption(options, 'maxPixels', 'mm_processor_kwargs.size.longest_edge', media?.size?.longest_edge)
  setOption(options, 'minPixels', 'mm_processor_kwargs.min_pixels', media?.min_pixels)
  setOption(options, 'maxPixels', 'mm_processor_kwargs.max_pixels', media?.max_pixels)
  setThinking(options, request)
  setResponseFormat(options, 'response_format', request.response_format)
  if (request.structured_outputs != null) setStructuredOutputs(options, request.structured_outputs)
  return options
}

export function conversation (request: SharedFields, messages: Message[], tools: Tool[] | undefined): Conversation {
  return {
    messages,
    tools,
    defaultSystemPrompt: request.default_system_prompt ?? undefined,
    addGenerationPrompt: request.add_generation_prompt ?? undefined,
    continueFinalMessage: request.continue_final_message ?? undefined,
    templateVariables: request.chat_template_kwargs ?? undefined
  }
}
