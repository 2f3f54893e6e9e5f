// A reply's token counts, under the names of Chat Completions, which the log uses too.
import { type Static, Type } from 'typebox'
import type { Choice } from '../../chat/types.ts'
import type { ReplyContext } from '../types.ts'

export const UsageSchema = Type.Object({
  prompt_tokens: Type.Integer(),
  completion_tokens: Type.Integer(),
  total_tokens: Type.Integer(),
  prompt_tokens_details: Type.Object({ cached_tokens: Type.Integer(), image_tokens: Type.Integer() }),
  completion_tokens_details: Type.Object({ reasoning_tokens: Type.Integer(), latent_tokens: Type.Integer() })
})
export type Usage = Static<typeof UsageSchema>

function sum<T> (items: readonly T[], count: (item: T) => number): number {
  return items.reduce((total, item) => total + count(item), 0)
}

export function usageOf ({ prompts }: ReplyContext, choices: readonly Choice[]): Usage {
  const promptTokens = sum(prompts, ({ prompt }) => prompt.tokenIds.length)
  const completionTokens = sum(choices, choice => choice.tokenIds.length)
  return {
    prompt_tokens: promptTokens,
    completion_tokens: completionTokens,
    total_tokens: promptTokens + completionTokens,
    prompt_tokens_details: {
      cached_tokens: sum(prompts, ({ cachedTokens }) => cachedTokens),
      image_tokens: sum(prompts, ({ prompt }) => prompt.imageTokens)
    },
    completion_tokens_details: {
      reasoning_tokens: sum(choices, choice => choice.reasoningTokens),
      latent_tokens: sum(choices, choice => choice.latentLength)
    }
  }
}
