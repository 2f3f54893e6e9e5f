// Log-probabilities as OpenAI's two APIs list them.
import { type Static, Type } from 'typebox'
import type { LogprobEntry, TokenLogprob } from '../../chat/types.ts'

/** JSON has no infinity. This is OpenAI's stand-in. */
const LOWEST_LOGPROB = -9999

const TokenSchema = Type.Object({ token: Type.String(), logprob: Type.Number(), bytes: Type.Array(Type.Integer()) })
export const LogprobSchema = Type.Object({ ...TokenSchema.properties, top_logprobs: Type.Array(TokenSchema) })
export type WireLogprob = Static<typeof LogprobSchema>

export const finite = (logprob: number): number => Math.max(logprob, LOWEST_LOGPROB)

function wireToken ({ token, logprob, bytes }: TokenLogprob): Static<typeof TokenSchema> {
  return { token, logprob: finite(logprob), bytes: Array.from(bytes) }
}

export function wireLogprob ({ token, logprob, bytes, top }: LogprobEntry): WireLogprob {
  return { token, logprob: finite(logprob), bytes: Array.from(bytes), top_logprobs: top.map(wireToken) }
}
