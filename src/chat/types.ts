// What a loaded model offers, free of HTTP and of OpenAI's wire names.
import type { Engine, StartTimes } from '../engine/types.ts'
import type { AnswerFormat, JsonSchema } from '../grammar/types.ts'
import type { PixelBounds } from '../media/types.ts'
import type { Account } from '../memory/account.ts'

export type { AnswerFormat, JsonSchema, PixelBounds }

export const ROLES = ['system', 'user', 'assistant', 'tool'] as const
export const REASONING_MODES = ['text', 'vision', 'interleaved'] as const
export type ReasoningMode = (typeof REASONING_MODES)[number]

/** `source` names the part in error messages, such as `messages[0].content[1]`. */
export type MediaPart = PixelBounds & { source?: string } & (
  | { type: 'image', data: Uint8Array }
  | { type: 'video' | 'file', data: Uint8Array }
  | { type: 'frames', frames: readonly Uint8Array[] }
)

export type ContentPart = { type: 'text', text: string } | MediaPart

export interface Tool {
  name: string
  description?: string
  parameters?: JsonSchema
  /** Refuse a schema that cannot be enforced whole. */
  strict?: boolean
}

export interface ToolCall {
  /** Unique in a reply. Optional in a conversation. */
  id?: string
  name: string
  /** JSON text. */
  arguments: string
}

export interface Message {
  role: (typeof ROLES)[number]
  content: string | readonly ContentPart[]
  /** An assistant's. */
  toolCalls?: readonly ToolCall[]
  /** Which call a tool's message answers. */
  toolCallId?: string
}

export interface Conversation {
  messages: readonly Message[]
  tools?: readonly Tool[]
  /** False leaves the model's own system prompt out. */
  defaultSystemPrompt?: boolean
  addGenerationPrompt?: boolean
  continueFinalMessage?: boolean
  templateVariables?: Record<string, unknown>
}

/** A conversation, or raw text that gets no template and whose reply is not parsed for tags. */
export type Input = Conversation | { text: string } | { tokens: readonly number[] }

export type ToolChoice = 'auto' | 'none' | 'required' | { name: string }

/** What error messages call an option or a part of the input, where a caller's name for it is not the usual one. */
export type FieldNames = Partial<Record<keyof GenerateOptions | keyof Conversation | 'prompt', string>>

/** Unset sampling fields take the checkpoint's defaults. */
export interface GenerateOptions extends PixelBounds {
  n?: number
  /** A ceiling: the end of the context also ends a reply. -1 is none. */
  maxTokens?: number
  minTokens?: number
  ignoreEos?: boolean
  temperature?: number
  topP?: number
  topK?: number
  minP?: number
  seed?: number
  presencePenalty?: number
  frequencyPenalty?: number
  repetitionPenalty?: number
  logitBias?: ReadonlyMap<number, number>
  stop?: readonly string[]
  stopTokens?: readonly number[]
  includeStopString?: boolean
  /** False writes control tokens into the text. */
  skipSpecialTokens?: boolean
  format?: AnswerFormat
  toolChoice?: ToolChoice
  parallelToolCalls?: boolean
  /** False has the answer come at once. */
  thinking?: boolean
  /** Most reasoning and latent steps. */
  thinkingBudget?: number
  /** Frames taken from each second of a video. */
  fps?: number
  /** Unset for no log-probabilities; 0 for the sampled token's alone. */
  topLogprobs?: number
  reasoningMode?: ReasoningMode | 'auto'
  maxLatentTokens?: number
  returnLatents?: boolean
  returnLatentMaps?: boolean
  /** Caches are shared only between equal scopes. */
  cacheScope?: string
  signal?: AbortSignal
  /** Called once the request is checked, with the bytes that its decoded images will hold. Throw to refuse it. */
  beforeDecode?: (pixelBytes: number) => void
  /** Is charged for the tokens, decoding, pixels, embeddings and reply that the request holds. */
  account?: Account
  names?: FieldNames
}

export interface TokenizeOptions
  extends Pick<GenerateOptions, 'minPixels' | 'maxPixels' | 'fps' | 'thinking' | 'cacheScope' | 'signal' | 'account' | 'names'> {
  /** Decodes the pictures too, and gives a small JPEG of each. */
  returnPictures?: boolean
}

export interface LatentMap {
  rows: number
  columns: number
  similarity: Float32Array
}

export interface LatentSegment {
  type: 'latent'
  length: number
  stoppedBy: 'model' | 'budget' | 'max_tokens'
  /** length × width. */
  vectors?: Float32Array
  /** One for each image of the prompt. */
  maps?: LatentMap[]
}

/** `tagged` says whether the text lay inside `<answer>` tags. */
export type TraceSegment = { type: 'reason', text: string } | { type: 'answer', text: string, tagged: boolean } | LatentSegment

export interface TokenLogprob {
  token: string
  bytes: Uint8Array
  logprob: number
}

export interface LogprobEntry extends TokenLogprob {
  top: TokenLogprob[]
}

export interface Choice {
  index: number
  finishReason: 'stop' | 'length' | 'tool_calls'
  /** The stop string or stop token that ended it. */
  stoppedBy?: string | number
  content: string
  reasoning: string
  /** Absent without any. With `length`, the last one's arguments may be cut short. */
  toolCalls?: Array<Required<ToolCall>>
  reasoningMode: ReasoningMode
  latentLength: number
  trace: TraceSegment[]
  tokenIds: number[]
  reasoningTokens: number
  /** Built when first read. */
  logprobs?: LogprobEntry[]
  /** The same entries, made one at a time from a compact table. */
  logprobTable?: Iterable<LogprobEntry>
}

/** A piece of a reply. `call` opens the call at `index`, and `arguments` extends it. */
export type BlockEvent =
  | { type: 'reasoning' | 'content', text: string }
  | { type: 'call', index: number, id: string, name: string }
  | { type: 'arguments', index: number, text: string }

/** What one step added to a choice. Joined, `content` and `reasoning` equal the finished choice's. */
export interface Delta {
  index: number
  tokenId: number
  content: string
  reasoning: string
  /** The same text and any calls, in the order written. */
  blocks: BlockEvent[]
  /** On a latent step: which span, and its length so far. */
  latent?: { span: number, length: number }
  logprob?: LogprobEntry
  /** On the choice's last step. */
  finished?: Choice
}

export interface Prompt {
  /** With image pads expanded. */
  tokenIds: Int32Array
  imageTokens: number
  /** With `returnPictures`: each picture, page and pair of frames, with its size as the model sees it. */
  pictures?: Array<{ source: string, width: number, height: number, seconds?: number, jpeg: Uint8Array }>
}

export interface Completion {
  choices: Choice[]
  cachedTokens: number
}

/** Iterating gives the deltas as they come, in batches of all that are ready; leaving the loop early cancels. */
export interface Generation extends AsyncIterable<Delta[]> {
  readonly prompt: Prompt
  /** Prompt tokens that came from the prefix cache. Known from the first delta on. */
  readonly cachedTokens: number
  /** Where the time to the first delta went. */
  readonly timing?: StartTimes
  /** Rejects if the signal aborts or the engine dies. `watch` sees each delta, for less than iterating costs. */
  result: (watch?: (delta: Delta) => void) => Promise<Completion>
}

export interface Model {
  /** The name that clients see. */
  readonly id: string
  /** The folder or hub id that it came from. */
  readonly root: string
  /** Where the default system prompt came from, for the start-up log. */
  readonly systemPromptSource: string
  /** Names the weights, side files, system prompt and precision. */
  readonly fingerprint: string
  readonly engine: Engine
  /** Rejects with InputError before anything is queued. */
  generate: (input: Input, options?: GenerateOptions) => Promise<Generation>
  /** Reads image headers only, and takes prompts longer than the context. */
  tokenize: (input: Input, options?: TokenizeOptions) => Promise<Prompt>
  close: () => Promise<void>
}
