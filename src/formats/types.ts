// What a wire format gives the server. A format checks shapes and maps names; values and their meaning are chat's.
import type { TObject, TSchema } from 'typebox'
import type { Choice, Delta, GenerateOptions, Input, Prompt, TokenizeOptions } from '../chat/types.ts'
import type { MediaLinks } from './common/parts.ts'

/** An error, before a format has given it its shape. */
export interface Failure {
  status: number
  code: string
  message: string
  param?: string
}

/** A request in the chat layer's terms. A batch of raw prompts has several inputs, each with `n` choices. */
export interface Job {
  inputs: Input[]
  options: GenerateOptions & TokenizeOptions
}

export interface ReplyContext {
  /** Unique, and bare of any prefix. */
  id: string
  created: number
  model: string
  fingerprint: string
  prompts: ReadonlyArray<{ readonly prompt: Prompt, readonly cachedTokens: number }>
}

/**
 * Makes one reply. A stream's text comes in pieces, so that no event need be held whole.
 * Start object literals with a plain field: for `{ ...a, b }`, V8 makes new hidden classes on every call.
 */
export interface ReplyEncoder {
  /** Unstreamed: hears of each step, if the order of steps shows in the reply. */
  note?: (delta: Delta) => void
  /** Unstreamed: the body, for `jsonPieces`. */
  whole: (choices: Choice[]) => object
  /** Streamed: the events for one step of the choice `index`. */
  step: (delta: Delta, index: number) => Iterable<string>
  /** Streamed: the last events. */
  end: (choices: Choice[]) => Iterable<string>
  /** Streamed: what ends a stream that fails midway. */
  fail: (failure: Failure) => string
}

interface Route<Body> {
  url: string
  /** Names the operation and its schemas in /openapi.json. */
  name: string
  operationId: string
  summary: string
  request: TObject
  response: TSchema
  /** The fields that take their defaults from the operator's, which are written as a chat request. */
  defaulted: object
  takesForm?: boolean
  /** Leaves the bytes of pictures and files to `links`, so that none is fetched for a faulty request. */
  read: (body: Body, links: MediaLinks) => Job
}

export interface GeneratingRoute<Body> extends Route<Body> {
  encoder: (body: Body, context: ReplyContext) => ReplyEncoder
}

export interface CountingRoute<Body> extends Route<Body> {
  count: (prompt: Prompt, maxModelLen: number) => object
}

export type AnyRoute = GeneratingRoute<never> | CountingRoute<never>

export interface Format {
  routes: AnyRoute[]
  error: { name: string, schema: TSchema, body: (failure: Failure) => object }
}
