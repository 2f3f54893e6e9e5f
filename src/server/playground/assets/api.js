import { createParser } from 'eventsource-parser'
import { authorization, showKeyAccepted, showKeyRefused } from './key.js'

/**
 * @typedef {{ rows: number, columns: number, similarity: number[] }} LatentMap
 * @typedef {{ type: 'latent', length: number, stopped_by?: string, maps?: LatentMap[] }} Span
 * @typedef {{ type: 'reason' | 'answer', text: string } | Span} Segment
 * @typedef {{ prompt_tokens: number, completion_tokens: number, prompt_tokens_details: { cached_tokens: number } }} Usage
 * @typedef {{ choices: Choice[], usage?: Usage | null, error?: { message: string } }} Chunk
 * @typedef {{ url: string, width: number, height: number, seconds?: number }} Picture As the model sees it.
 *
 * @typedef {object} Choice
 * @property {{ content?: string | null, reasoning_content?: string | null }} delta
 * @property {{ span: number, length: number }} [latent]
 * @property {string | null} [finish_reason]
 * @property {string} [reasoning_mode]
 * @property {number} [latent_length]
 * @property {Segment[]} [trace]
 */

/** Paths are relative, so that the page works behind a proxy's path prefix. */
export const CHAT_PATH = 'v1/chat/completions'

/** The server found fault with the request itself, so sending it again would not help. */
export class Refused extends Error {}

/**
 * @param {string} path
 * @param {object} [body]
 * @param {AbortSignal} [signal]
 */
async function send (path, body, signal) {
  const credentials = authorization()
  const post = body && { method: 'POST', body: new Blob([JSON.stringify(body)], { type: 'application/json' }) }
  const response = await fetch(path, { ...post, headers: credentials, signal }).catch(cause => {
    throw new Error('The server cannot be reached.', { cause })
  })
  if (response.status === 401) throw new Error(showKeyRefused(credentials))
  if (response.ok) {
    showKeyAccepted(credentials)
    return response
  }
  // A proxy's own error page is not JSON.
  const { error } = await response.json().catch(() => ({}))
  const message = error?.message ?? `The server answered ${response.status}.`
  throw [400, 413].includes(response.status) ? new Refused(message) : new Error(message)
}

/** @returns {Promise<string>} */
export async function fetchModelName () {
  return (await (await send('v1/models')).json()).data[0].id
}

/**
 * @param {object} request
 * @param {AbortSignal} signal
 * @returns {Promise<{ image_tokens: number, pictures: Picture[] }>}
 */
export async function fetchPictures (request, signal) {
  return (await send('tokenize', { ...request, return_pictures: true }, signal)).json()
}

/**
 * @param {object} request
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Chunk>}
 */
export async function * streamReply (request, signal) {
  const response = await send(CHAT_PATH, { ...request, stream: true, stream_options: { include_usage: true } }, signal)
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader()
  /** @type {string[]} */
  const events = []
  const parser = createParser({ onEvent: ({ data }) => events.push(data) })
  while (true) {
    const { value } = await reader.read().catch(() => ({ value: undefined }))
    if (value === undefined) throw new Error('The connection closed before the reply was complete.')
    parser.feed(value)
    for (const data of events.splice(0)) {
      if (data === '[DONE]') return
      /** @type {Chunk} */
      const chunk = JSON.parse(data)
      if (chunk.error) throw new Error(chunk.error.message)
      yield chunk
    }
  }
}
