// The shape of a reply, for /openapi.json and for the type checker.
import { type Static, Type } from 'typebox'
import { LogprobSchema } from '../common/logprobs.ts'
import { soleOutcomeFields } from '../common/outcome.ts'
import { oneOf, orNull } from '../common/schema.ts'

const StatusSchema = oneOf('in_progress', 'completed', 'incomplete')
const item = { id: Type.String(), status: StatusSchema }

const OutputItemSchema = Type.Union([
  Type.Object({
    type: oneOf('reasoning'),
    ...item,
    summary: Type.Array(Type.Object({ type: oneOf('summary_text'), text: Type.String() })),
    content: Type.Array(Type.Object({ type: oneOf('reasoning_text'), text: Type.String() }))
  }),
  Type.Object({
    type: oneOf('message'),
    ...item,
    role: oneOf('assistant'),
    content: Type.Array(Type.Object({
      type: oneOf('output_text'),
      text: Type.String(),
      annotations: Type.Array(Type.Unknown(), { maxItems: 0 }),
      logprobs: Type.Array(LogprobSchema)
    }))
  }),
  Type.Object({ type: oneOf('function_call'), ...item, call_id: Type.String(), name: Type.String(), arguments: Type.String() })
])

const UsageSchema = Type.Object({
  input_tokens: Type.Integer(),
  input_tokens_details: Type.Object({
    cached_tokens: Type.Integer(), cache_write_tokens: Type.Integer(), image_tokens: Type.Integer()
  }),
  output_tokens: Type.Integer(),
  output_tokens_details: Type.Object({ reasoning_tokens: Type.Integer(), latent_tokens: Type.Integer() }),
  total_tokens: Type.Integer()
})

export const ResponseSchema = Type.Object({
  id: Type.String(),
  object: oneOf('response'),
  created_at: Type.Integer(),
  model: Type.String(),
  status: StatusSchema,
  incomplete_details: orNull(Type.Object({ reason: oneOf('max_output_tokens') })),
  output: Type.Array(OutputItemSchema),
  usage: UsageSchema,
  ...soleOutcomeFields
}, { description: "Also repeats the request's settings, as OpenAI's does." })

export type Status = Static<typeof StatusSchema>
export type OutputItem = Static<typeof OutputItemSchema>
export type ResponseUsage = Static<typeof UsageSchema>
