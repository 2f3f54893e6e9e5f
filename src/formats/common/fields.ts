// The request fields that every format takes. Ranges are checked by chat, so that the library and the server agree.
import { type Static, Type } from 'typebox'
import { REASONING_MODES } from '../../chat/types.ts'
import { boundFields } from './parts.ts'
import { FreeObject, noEffect, oneOf, optional, stringOr } from './schema.ts'

const namedSchemaFields = { schema: optional(FreeObject), ...noEffect('name', 'description', 'strict') }

/** Chat Completions puts the schema under `json_schema`, and the other APIs beside `type`. */
export const ResponseFormatSchema = Type.Object({
  type: oneOf('text', 'json_object', 'json_schema'),
  json_schema: optional(Type.Object(namedSchemaFields)),
  ...namedSchemaFields
})

const constraintFields = {
  response_format: optional(ResponseFormatSchema, 'Binds the answer alone: the model may reason first.'),
  structured_outputs: optional(Type.Object({
    json: optional(stringOr(FreeObject), 'A JSON schema.'),
    json_object: optional(Type.Boolean()),
    regex: optional(Type.String()),
    choice: optional(Type.Array(Type.String())),
    grammar: optional(Type.String(), 'GBNF.')
  }), 'Takes one of its fields.')
}

const reasoningFields = {
  reasoning_mode: optional(oneOf('auto', ...REASONING_MODES), 'By default the model chooses.'),
  max_latent_tokens: optional(Type.Integer(), 'Most vectors in one span.'),
  return_latents: optional(Type.Boolean(), 'Adds `vectors` to each span.'),
  return_latent_maps: optional(Type.Boolean(), 'Adds `maps` to each span.'),
  reasoning_effort: optional(Type.String(), '`none` has the answer come at once. Others change nothing.'),
  enable_thinking: optional(Type.Boolean(), 'False has the answer come at once.'),
  thinking_token_budget: optional(Type.Integer(), 'Most reasoning and latent steps.'),
  reasoning: optional(Type.Object({
    effort: optional(Type.String(), 'As `reasoning_effort`.'),
    enabled: optional(Type.Boolean(), 'As `enable_thinking`.'),
    max_tokens: optional(Type.Integer(), 'As `thinking_token_budget`.'),
    summary: optional(Type.String(), 'In Responses, gives the reasoning as a summary.'),
    ...noEffect('generate_summary', 'context')
  })),
  thinking: optional(Type.Object({
    type: Type.String({ description: '`disabled` has the answer come at once.' }),
    budget_tokens: optional(Type.Integer(), 'As `thinking_token_budget`.'),
    display: optional(Type.String(), 'In Messages, `omitted` leaves thinking blocks empty.')
  }))
}

export const samplingFields = {
  max_tokens: optional(Type.Integer(), 'Most steps of any kind. By default, or with -1, the rest of the context.'),
  max_completion_tokens: optional(Type.Integer(), 'Wins over `max_tokens`.'),
  min_tokens: optional(Type.Integer()),
  ignore_eos: optional(Type.Boolean()),
  temperature: optional(Type.Number()),
  top_p: optional(Type.Number()),
  top_k: optional(Type.Integer(), '0 or -1 is off.'),
  min_p: optional(Type.Number()),
  seed: optional(Type.Integer()),
  presence_penalty: optional(Type.Number()),
  frequency_penalty: optional(Type.Number()),
  repetition_penalty: optional(Type.Number()),
  repeat_penalty: optional(Type.Number(), 'Another name for `repetition_penalty`.'),
  logit_bias: optional(Type.Unsafe<Record<string, number>>({ type: 'object', additionalProperties: Type.Number() })),
  stop: optional(stringOr(Type.Array(Type.String())), 'Matched in content only.'),
  stop_token_ids: optional(Type.Array(Type.Integer())),
  include_stop_str_in_output: optional(Type.Boolean()),
  skip_special_tokens: optional(Type.Boolean())
}

const SharedSchema = Type.Object({
  model: optional(Type.String(), 'Any name is taken, unless the server has --served-model-name.'),
  stream: optional(Type.Boolean()),
  stream_options: optional(Type.Object({
    include_usage: optional(Type.Boolean()),
    continuous_usage_stats: optional(Type.Boolean(), 'With `include_usage`, puts usage on every chunk.'),
    ...noEffect('include_obfuscation')
  })),
  ...samplingFields,
  ...reasoningFields,
  ...constraintFields,
  mm_processor_kwargs: optional(Type.Object({
    ...boundFields,
    size: optional(Type.Object({ shortest_edge: optional(Type.Integer()), longest_edge: optional(Type.Integer()) })),
    fps: optional(Type.Number(), 'Frames taken from each second of a video.')
  }), 'Bounds on the area to which each picture is resized.'),
  return_token_ids: optional(Type.Boolean()),
  cache_salt: optional(Type.String({ maxLength: 1024 }), 'Caches are shared only between requests with equal salts.'),
  ...noEffect('user', 'metadata', 'store', 'service_tier', 'safety_identifier', 'prompt_cache_key', 'prompt_cache_retention')
})

const TemplateSchema = Type.Object({
  default_system_prompt: optional(Type.Boolean(), "False leaves the model's own system prompt out."),
  chat_template_kwargs: optional(FreeObject, 'Variables for the template.'),
  add_generation_prompt: optional(Type.Boolean()),
  continue_final_message: optional(Type.Boolean())
})

export const sharedFields = SharedSchema.properties
export const conversationFields = { ...sharedFields, ...TemplateSchema.properties }

export type SharedFields = Static<typeof SharedSchema> & Static<typeof TemplateSchema>
export type ResponseFormat = Static<typeof ResponseFormatSchema>
