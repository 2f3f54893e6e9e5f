// The native engine's contract. native/addon converts exactly these shapes.

export type Device = 'cpu' | 'cuda'

export interface DecoderConfig {
  layers: number
  width: number
  mlpWidth: number
  heads: number
  kvHeads: number
  headSize: number
  /** Rows of the embedding table, which may exceed the tokenizer's tokens. */
  vocabulary: number
  tied: boolean
  normEpsilon: number
  ropeTheta: number
  mropeSection: readonly [number, number, number]
}

export interface VisionConfig {
  blocks: number
  width: number
  mlpWidth: number
  heads: number
  patchSize: number
  temporalPatchSize: number
  /** Side of the learned square grid of position embeddings. */
  positionGridSide: number
  deepstackBlocks: readonly number[]
  mean: readonly [number, number, number]
  std: readonly [number, number, number]
}

export interface LatentTokens {
  start: number
  step: number
  end: number
}

export interface TensorLocation {
  name: string
  file: string
  /** The engine reads BF16, F16 and F32, and names any other that it needs. */
  dtype: string
  shape: readonly number[]
  /** Byte offset of the data from the start of the file. */
  offset: number
}

/** The engine knows which tensors it needs, and names any that is missing, misshapen, cut short or not finite. */
export interface ModelSpec {
  decoder: DecoderConfig
  vision: VisionConfig
  /** Absent for a plain Qwen3-VL checkpoint. */
  latentTokens?: LatentTokens
  /** At most 8. */
  eosTokens: readonly number[]
  tensors: readonly TensorLocation[]
  /** The checkpoint's own context limit. */
  maxPositions: number
}

export const MAX_TOP_LOGPROBS = 20

export interface EngineOptions {
  device?: Device | 'auto'
  /** Defaults to the cores that the process may use, container limits included. */
  threads?: number
  /** Defaults to the smaller of the checkpoint's limit and 32,768, lowered to fit the KV pool. */
  maxModelLen?: number
  kvCacheTokens?: number
  /** Most rows in one step, and so the prefill chunk. */
  maxBatchTokens?: number
  /** Most sequences that run at once. The rest wait. */
  maxSequences?: number
  quantization?: 'int8' | 'int4' | 'fp8'
  packWeights?: boolean
  /**
   * Whether to draft tokens and check several in a step. By default a CPU does, for all but tiny models, and keeps a small
   * copy of the model to draft with if memory is to spare. `true` insists on the copy.
   */
  speculation?: boolean
  /** CUDA kernel variants, as docs/gpu.md lists them. */
  tuning?: string
  /** Steps launched before the oldest is read. Defaults to the back end's choice. */
  stepsInFlight?: 1 | 2
  onLoadProgress?: (loadedBytes: number, totalBytes: number) => void
}

export interface DeviceInfo {
  device: Device
  /** The card's name, or the CPU instruction set in use. */
  name: string
  availableBytes: number
  /** Bits for each weight of a large decoder matrix, under the options given. */
  weightBits: number
  /** Why `auto` did not pick CUDA. */
  cudaUnavailable?: string
}

export interface EngineInfo extends DeviceInfo {
  threads: number
  maxModelLen: number
  kvCacheTokens: number
  maxBatchTokens: number
  maxSequences: number
  /** Most tokens in one image: the encoder's scratch is reserved for it. */
  maxImageTokens: number
  /** Where drafts come from: `text` that is repeated or that a permit foretells, or the `model`'s small copy as well. */
  speculation: 'off' | 'text' | 'model'
  weightBytes: number
  /** The part of `weightBytes` that is the small copy. */
  draftBytes: number
  kvBytes: number
  scratchBytes: number
}

export interface PromptImage {
  /** Index of the image's first pad in `prompt`. */
  offset: number
  /** Multiples of twice the patch size. */
  width: number
  height: number
  /** 1 for a still picture, the default, or `temporalPatchSize` for that many frames of a video. */
  frames?: number
  /** 8-bit RGB rows, frame after frame. Read in place, so it must not change until the request ends. */
  pixels: Uint8Array
  /** Equal digests and sizes mean equal pixels. */
  digest: string
}

export interface Sampling {
  /** 0 is greedy. */
  temperature: number
  /** 0 is off. */
  topK: number
  topP: number
  minP: number
  presencePenalty: number
  frequencyPenalty: number
  repetitionPenalty: number
  logitBias: ReadonlyArray<readonly [token: number, bias: number]>
}

/** Lets a sample take more steps. It then waits for its next permit, and holds up no other sequence. */
export interface Permit {
  /**
   * What each step is drawn from: token t is allowed if bit t % 32 of word t >> 5 is set. It has
   * ceil(vocabulary / 32) words, allows some token, and is copied. Absent to allow all. It applies to the raw sample,
   * so a span's budget still closes the span, and it wins over `minTokens` if it allows only ends of sequence.
   */
  mask?: Uint32Array
  /** At least 1. Infinity lets the sample run to its end. */
  steps: number
  /** The tokens that probably come next, such as text that a grammar forces. A hint for speculation: it changes no reply. */
  draft?: Int32Array
}

/** The samples of one prompt, which share its prefill and one copy of all that is here. */
export interface EngineRequest {
  /** With image pads expanded. */
  prompt: Int32Array
  images: readonly PromptImage[]
  /** Caches are shared only between equal scopes. */
  cacheScope: string
  sampling: Sampling
  /** The first sample's, of which the low 64 bits count. Each other sample's follows from it. */
  seed: bigint
  samples: number
  /** Each sample's first. Absent to leave them free to the end. */
  permit?: Permit
  /** At least 1, and with the prompt at most `maxModelLen`. */
  maxTokens: number
  /** End of sequence cannot be sampled before this many tokens. */
  minTokens: number
  ignoreEos: boolean
  maxLatentTokens: number
  /** Absent for no log-probabilities; 0 for the sampled token's alone. */
  topLogprobs?: number
  returnLatents: boolean
  returnLatentMaps: boolean
}

export type FinishReason = 'stop' | 'length'

/** Where the time from `submit` to the first step went. The three add up to it. */
export interface StartTimes {
  /** Until the request had a slot and KV pages. */
  queueSeconds: number
  /** From then until its last picture was encoded. */
  encoderSeconds: number
  prefillSeconds: number
}

/** One generated token: text, a marker, end of sequence, or `latentTokens.step` for a latent step. */
export interface StepResult {
  token: number
  logprob?: number
  topTokens?: Int32Array
  topLogprobs?: Float32Array
  /** With `returnLatents`, on a latent step: the vector fed back. */
  vector?: Float32Array
  /**
   * With `returnLatentMaps`, on the step that ends a span that has vectors (its end marker, or the last step of all):
   * for each image, each token's mean cosine similarity to the span's vectors, row by row.
   */
  maps?: Float32Array[]
  /** On a sample's first step: prompt tokens that came from the prefix cache. */
  cachedTokens?: number
  /** On the request's first step, whichever sample takes it. */
  times?: StartTimes
  /** On a sample's last step. */
  finish?: FinishReason
}

/** Called on the event loop. A sample ends with a step that has `finish`, with `onError`, or by being cancelled. */
export interface RequestListener {
  onStep: (sample: number, step: StepResult) => void
  /** The engine has died or was closed. It ends every sample. */
  onError: (error: Error) => void
}

/** Calls about a sample that has ended do nothing. */
export interface RequestHandle {
  /** Call it once the last permitted step has been heard of. Throws RangeError on a malformed permit. */
  permit: (sample: number, permit: Permit) => void
  /** Ends one sample, or all. Nothing more is heard of them. */
  cancel: (sample?: number) => void
  /** Its sequences wait, and give up their slots and pages when others need them. Steps already taken still arrive. */
  pause: () => void
  resume: () => void
}

export interface EngineStats {
  /** Sequences without a slot. */
  waiting: number
  running: number
  kvPages: number
  /** Held by running sequences. The others are free, or cached and free to evict. */
  kvPagesUsed: number
  kvPagesCached: number
  kvPageTokens: number
  /** How long the current step has run; 0 when idle. */
  secondsInStep: number
  // Totals since start.
  steps: number
  preemptions: number
  promptTokens: number
  cachedPromptTokens: number
  draftedTokens: number
  /** Drafted tokens that proved right, each of which saved its sequence a step. */
  acceptedTokens: number
  imagesEncoded: number
  imageCacheHits: number
}

export interface Engine {
  readonly info: EngineInfo
  /** Resolves if the engine dies. Its requests get `onError`, and `submit` throws from then on. */
  readonly failed: Promise<Error>
  /** Throws RangeError on a request outside the engine's limits. */
  submit: (request: EngineRequest, listener: RequestListener) => RequestHandle
  stats: () => EngineStats
  /** Gives what is open `onError`, and frees the model. An idle engine does not keep the process alive. */
  close: () => Promise<void>
}

export interface RgbImage {
  pixels: Uint8Array
  width: number
  height: number
}
