// The shapes of replies, for /openapi.json and for the type checker.
import { type Static, Type } from 'typebox'
import { LogprobSchema } from '../common/logprobs.ts'
import { outcomeFields, TokenIdsSchema } from '../common/outcome.ts'
import { oneOf, orNull } from '../common/schema.ts'
import { UsageSchema } from '../common/usage.ts'

const TextLogprobsSchema = Type.Object({
  tokens: Type.Array(Type.String()),
  token_logprobs: Type.Array(Type.Number()),
  top_logprobs: Type.Array(Type.Record(Type.String(), Type.Number())),
  text_offset: Type.Array(Type.Integer())
})

const ToolCallSchema = Type.Object({
  id: Type.String(),
  type: oneOf('function'),
  function: Type.Object({ name: Type.String(), arguments: Type.String() })
})

const ChatChoiceSchema = Type.Object({
  message: Type.Object({
    role: oneOf('assistant'),
    content: orNull(Type.String({ description: 'Null only where the reply is calls alone.' })),
    refusal: Type.Null(),
    reasoning_content: Type.String(),
    tool_calls: Type.Optional(Type.Array(ToolCallSchema))
  }),
  logprobs: orNull(Type.Object({ content: Type.Array(LogprobSchema), refusal: Type.Null() }))
})

const TextChoiceSchema = Type.Object({ text: Type.String(), logprobs: orNull(TextLogprobsSchema) })

const envelope = {
  id: Type.String(),
  object: Type.String(),
  created: Type.Integer(),
  model: Type.String(),
  system_fingerprint: Type.String(),
  usage: UsageSchema,
  prompt_token_ids: Type.Optional(TokenIdsSchema)
}

const choice = {
  index: Type.Integer(),
  finish_reason: oneOf('stop', 'length', 'tool_calls'),
  ...outcomeFields,
  token_ids: Type.Optional(TokenIdsSchema)
}

export const ChatResponseSchema = Type.Object({
  ...envelope,
  choices: Type.Array(Type.Object({ ...choice, ...ChatChoiceSchema.properties }))
})

export const CompletionResponseSchema = Type.Object({
  ...envelope,
  choices: Type.Array(Type.Object({ ...choice, ...TextChoiceSchema.properties }))
})

export const TokenizeResponseSchema = Type.Object({
  count: Type.Integer(),
  image_tokens: Type.Integer(),
  max_model_len: Type.Integer(),
  tokens: TokenIdsSchema,
  pictures: Type.Optional(Type.Array(Type.Object({
    source: Type.String({ description: 'The content part that it came from.' }),
    width: Type.Integer(),
    height: Type.Integer(),
    seconds: Type.Optional(Type.Number({ description: 'Its time in a video.' })),
    url: Type.String({ description: 'A JPEG preview, as a data URL.' })
  })))
})

export const ModelListSchema = Type.Object({
  object: oneOf('list'),
  data: Type.Array(
    Type.Object({
      id: Type.String(),
      object: oneOf('model'),
      created: Type.Integer(),
      owned_by: Type.String(),
      root: Type.String(),
      max_model_len: Type.Integer(),
      max_sequences: Type.Integer({ description: 'How many sequences the engine runs at once.' }),
      fingerprint: Type.String({ description: 'Changes with the weights, prompt, template, precision and defaults.' })
    })
  )
})

export type WireToolCall = Static<typeof ToolCallSchema>
export type ChatChoice = Static<typeof ChatChoiceSchema>
export type TextChoice = Static<typeof TextChoiceSchema>
export type TextLogprobs = Static<typeof TextLogprobsSchema>
export type TokenizeResponse = Static<typeof TokenizeResponseSchema>
export type ModelList = Static<typeof ModelListSchema>
