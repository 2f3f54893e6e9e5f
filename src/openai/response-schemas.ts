// The shapes of replies, for /openapi.json and for the type checker.
import { type Static, type TSchema, type TUnion, type TNull, Type } from 'typebox'
import { oneOf } from './request-schemas.ts'

const orNull = <T extends TSchema>(schema: T): TUnion<[T, TNull]> => Type.Union([schema, Type.Null()])
const TokenIdsSchema = Type.Array(Type.Integer())
const FinishReasonSchema = oneOf('stop', 'length', 'tool_calls')

const TraceSegmentSchema = Type.Union([
  Type.Object({ type: oneOf('reason', 'answer'), text: Type.String() }),
  Type.Object({
    type: oneOf('latent'),
    length: Type.Integer(),
    stopped_by: oneOf('model', 'budget', 'max_tokens'),
    vectors: Type.Optional(Type.String({ description: 'Base64 of little-endian float32, length × width.' })),
    maps: Type.Optional(
      Type.Array(
        Type.Object({
          rows: Type.Integer(),
          columns: Type.Integer(),
          similarity: Type.Array(Type.Number(), { description: 'Mean cosine similarity to the span, row by row.' })
        }),
        { description: 'One for each image of the prompt.' }
      )
    )
  })
])

const TokenLogprobSchema = Type.Object({
  token: Type.String(),
  logprob: Type.Number(),
  bytes: Type.Array(Type.Integer())
})

const UsageSchema = Type.Object({
  prompt_tokens: Type.Integer(),
  completion_tokens: Type.Integer(),
  total_tokens: Type.Integer(),
  prompt_tokens_details: Type.Object({ cached_tokens: Type.Integer(), image_tokens: Type.Integer() }),
  completion_tokens_details: Type.Object({ reasoning_tokens: Type.Integer(), latent_tokens: Type.Integer() })
})

const OutcomeSchema = Type.Object({
  finish_reason: FinishReasonSchema,
  reasoning_mode: oneOf('text', 'vision', 'interleaved'),
  latent_length: Type.Integer(),
  trace: Type.Array(TraceSegmentSchema)
})

const ChatLogprobsSchema = Type.Object({
  content: Type.Array(Type.Object({ ...TokenLogprobSchema.properties, top_logprobs: Type.Array(TokenLogprobSchema) }))
})

const TextLogprobsSchema = Type.Object({
  tokens: Type.Array(Type.String()),
  token_logprobs: Type.Array(Type.Number()),
  top_logprobs: Type.Array(Type.Record(Type.String(), Type.Number())),
  text_offset: Type.Array(Type.Integer())
})

const envelope = {
  id: Type.String(),
  object: Type.String(),
  created: Type.Integer(),
  model: Type.String(),
  usage: UsageSchema,
  prompt_token_ids: Type.Optional(TokenIdsSchema)
}

const choice = { index: Type.Integer(), ...OutcomeSchema.properties, token_ids: Type.Optional(TokenIdsSchema) }

export const ChatResponseSchema = Type.Object({
  ...envelope,
  choices: Type.Array(
    Type.Object({
      ...choice,
      message: Type.Object({ role: oneOf('assistant'), content: Type.String(), reasoning_content: Type.String() }),
      logprobs: orNull(ChatLogprobsSchema)
    })
  )
})

export const CompletionResponseSchema = Type.Object({
  ...envelope,
  choices: Type.Array(Type.Object({ ...choice, text: Type.String(), logprobs: orNull(TextLogprobsSchema) }))
})

export const TokenizeResponseSchema = Type.Object({
  count: Type.Integer(),
  image_tokens: Type.Integer(),
  max_model_len: Type.Integer(),
  tokens: TokenIdsSchema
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
      max_model_len: Type.Integer()
    })
  )
})

export const ErrorResponseSchema = Type.Object({
  error: Type.Object({
    message: Type.String(),
    type: Type.String(),
    param: orNull(Type.String()),
    code: Type.String()
  })
})

export type WireSegment = Static<typeof TraceSegmentSchema>
export type WireTokenLogprob = Static<typeof TokenLogprobSchema>
export type Usage = Static<typeof UsageSchema>
export type Outcome = Static<typeof OutcomeSchema>
export type ChatLogprobs = Static<typeof ChatLogprobsSchema>
export type TextLogprobs = Static<typeof TextLogprobsSchema>
export type ChatResponse = Static<typeof ChatResponseSchema>
export type CompletionResponse = Static<typeof CompletionResponseSchema>
export type TokenizeResponse = Static<typeof TokenizeResponseSchema>
export type ModelList = Static<typeof ModelListSchema>
export type ErrorResponse = Static<typeof ErrorResponseSchema>
