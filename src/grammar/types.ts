export type JsonSchema = Record<string, unknown>

/** What an answer must be. `json` without a schema is any object, and `grammar` is GBNF. */
export type AnswerFormat =
  | { type: 'json', schema?: JsonSchema }
  | { type: 'regex', pattern: string }
  | { type: 'choice', choices: readonly string[] }
  | { type: 'grammar', grammar: string }

export interface CallableTool {
  name: string
  parameters?: JsonSchema
  /** Refuse a schema that cannot be enforced whole. */
  strict?: boolean
}

/** A language of texts: an answer, or one tool call's JSON, between two fixed texts. */
export interface GrammarSpec {
  body: AnswerFormat | { type: 'call', tools: readonly CallableTool[] }
  before: string
  after: string
}

/** The vocabulary, in a form that crosses threads cheaply. */
export interface Vocabulary {
  /** Every token's text, end to end. Tokens that add no text have none. */
  bytes: Uint8Array
  starts: Uint32Array
  /** Allowed where the text is complete. */
  eosTokens: readonly number[]
}

/** The caller's grammar is at fault. The message reads on from the field's name. */
export class GrammarError extends Error {
  override readonly name: string = 'GrammarError'
}

/** It is well formed, but no grammar of ours can hold a reply to it. */
export class Unenforceable extends GrammarError {}

export const tooComplex = (): GrammarError => new GrammarError('is too large or complex to enforce')
