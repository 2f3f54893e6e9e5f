// What every format adds to its API's reply: how the model reasoned, and the token ids.
import { type Static, Type } from 'typebox'
import { type Choice, REASONING_MODES, type TraceSegment } from '../../chat/types.ts'
import type { ReplyContext } from '../types.ts'
import type { SharedFields } from './fields.ts'
import { BATCH, chain, type Deferred, deferredBase64, deferredList, deferredNumbers, type Lazy } from './json-pieces.ts'
import { oneOf } from './schema.ts'

const SIMILARITY_SCALE = 1e6

const MapSchema = Type.Object({
  rows: Type.Integer(),
  columns: Type.Integer(),
  similarity: Type.Array(Type.Number(), { description: 'Mean cosine similarity to the span, row by row.' })
})

const TraceSegmentSchema = Type.Union([
  Type.Object({
    type: oneOf('reason', 'answer'),
    text: Type.String(),
    tagged: Type.Optional(Type.Boolean({ description: 'On an answer: whether it lay inside `<answer>` tags.' }))
  }),
  Type.Object({
    type: oneOf('latent'),
    length: Type.Integer(),
    stopped_by: oneOf('model', 'budget', 'max_tokens'),
    vectors: Type.Optional(Type.String({ description: 'Base64 of little-endian float32, length × width.' })),
    maps: Type.Optional(Type.Array(MapSchema, { description: 'One for each picture of the prompt.' }))
  })
])

const OutcomeSchema = Type.Object({
  reasoning_mode: oneOf(...REASONING_MODES),
  latent_length: Type.Integer(),
  trace: Type.Array(TraceSegmentSchema)
})

export const outcomeFields = OutcomeSchema.properties
export const TokenIdsSchema = Type.Array(Type.Integer())
export const soleOutcomeFields = {
  ...outcomeFields,
  system_fingerprint: Type.String(),
  token_ids: Type.Optional(TokenIdsSchema),
  prompt_token_ids: Type.Optional(TokenIdsSchema)
}

export type Outcome = Lazy<Static<typeof OutcomeSchema>>
type TokenIds = Deferred<number[]> | undefined

function wireSegment (segment: TraceSegment): Lazy<Static<typeof TraceSegmentSchema>> {
  if (segment.type !== 'latent') return segment
  const { length, stoppedBy, vectors, maps } = segment
  return {
    type: 'latent',
    length,
    stopped_by: stoppedBy,
    vectors: vectors && deferredBase64(vectors),
    maps: maps?.map(({ rows, columns, similarity }) => ({
      rows,
      columns,
      similarity: deferredList(similarity, BATCH.numbers, value => Math.round(value * SIMILARITY_SCALE) / SIMILARITY_SCALE)
    }))
  }
}

export function outcome (choice: Choice): Exclude<Outcome, Deferred<unknown>> {
  return { reasoning_mode: choice.reasoningMode, latent_length: choice.latentLength, trace: choice.trace.map(wireSegment) }
}

export function tokenIds (request: SharedFields, choice: Choice): TokenIds {
  return request.return_token_ids ? deferredNumbers(choice.tokenIds) : undefined
}

/** A batch's prompts are joined, in order. */
export function promptTokenIds (request: SharedFields, { prompts }: ReplyContext): TokenIds {
  return request.return_token_ids ? deferredNumbers(chain(...prompts.map(({ prompt }) => prompt.tokenIds))) : undefined
}

/** For the top of a reply, in an API that has no choices. */
export function soleOutcome (
  request: SharedFields, context: ReplyContext, choice: Choice
): ReturnType<typeof outcome> & { system_fingerprint: string, token_ids: TokenIds, prompt_token_ids: TokenIds } {
  return {
    system_fingerprint: context.fingerprint,
    ...outcome(choice),
    token_ids: tokenIds(request, choice),
    prompt_token_ids: promptTokenIds(request, context)
  }
}
