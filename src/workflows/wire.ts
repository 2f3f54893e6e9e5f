// The parts of the chat protocol that the workflows read. Other servers leave SwimBird's fields out.
import { REASONING_MODES as MODES, type ReasoningMode as Mode } from '../chat/types.ts'

export { MODES, type Mode }

type Part = { type: 'text', text: string } | { type: 'image_url', image_url: { url: string } }
export interface Message { role: 'system' | 'user', content: string | Part[] }

interface Text { content?: string | null, reasoning_content?: string | null, reasoning?: string | null }

interface Choice {
  index?: number
  finish_reason?: string | null
  reasoning_mode?: Mode
  latent_length?: number
}

export interface Usage {
  prompt_tokens?: number
  completion_tokens?: number
  prompt_tokens_details?: { cached_tokens?: number } | null
}

export interface WholeChoice extends Choice {
  message?: Text
  trace?: Array<{ type: string, text?: string, tagged?: boolean }>
}

export interface ModelCard { id: string, root?: string, owned_by?: string, fingerprint?: string, max_sequences?: number }

export interface Completion {
  choices: [WholeChoice, ...WholeChoice[]]
  usage?: Usage | null
}

export interface Chunk {
  choices?: Array<Choice & { delta?: Text, latent?: object }>
  usage?: Usage | null
  error?: unknown
}

function pictureParts (dataUrls: string[]): Part[] {
  return dataUrls.map((url) => ({ type: 'image_url', image_url: { url } }))
}

/** One turn, with the pictures before the question. */
export function userTurn (text: string, dataUrls: string[] = []): Message {
  return { role: 'user', content: dataUrls.length === 0 ? text : [...pictureParts(dataUrls), { type: 'text', text }] }
}

export function systemTurns (text: string | undefined): Message[] {
  return text === undefined ? [] : [{ role: 'system', content: text }]
}
