import { setTimeout as sleep } from 'node:timers/promises'
import { createParser } from 'eventsource-parser'
import { Agent, request, type Dispatcher } from 'undici'
import { InputError } from '../input-error.ts'
import { jsonIn } from './input/text.ts'
import type { Chunk, Completion, Message, ModelCard } from './wire.ts'

export interface Endpoint {
  url: string
  model?: string
  apiKey?: string
  timeoutSeconds: number
  retries?: number
}

/** What a report may say of a server, and what a resumed run compares. It never holds the key. */
export interface ServerIdentity { url: string, model: string, root?: string, fingerprint?: string }

export interface HttpReply { status: number, requestId?: string, body: unknown }

/** One request's failure. Workflows count these and go on; any other error stops them. */
export class RequestError extends Error {
  override readonly name = 'RequestError'
  /** Absent if no answer came, or one that could not be read. */
  readonly reply: HttpReply | undefined
  readonly retryAfterMs: number

  constructor (message: string, reply?: HttpReply, retryAfterMs = 0) {
    super(message)
    this.reply = reply
    this.retryAfterMs = retryAfterMs
  }

  get status (): number | undefined {
    return this.reply?.status
  }

  get transient (): boolean {
    return this.status === undefined || this.status === 408 || this.status === 429 || this.status >= 500
  }
}

const FIRST_RETRY_MS = 500
const LONGEST_RETRY_MS = 60_000
/** After this many requests in a row have used up their retries, the server is down: the rest get one try each. */
const FAILURES_BEFORE_GIVING_UP = 8
const LISTING_TIMEOUT_SECONDS = 30
/** How long a full server may take none of our requests. */
const LONGEST_CROWDING_MS = 600_000

// undici gives up on a silent server after five minutes, which a long reply on a CPU exceeds.
const dispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0 })

export function apiBase (address: string): string {
  const url = URL.parse(address.includes('://') ? address : `http://${address}`)
  if (url === null || !['http:', 'https:'].includes(url.protocol)) {
    throw new InputError(`"${address}" is not an HTTP address. Write it like http://127.0.0.1:8000`)
  }
  if (url.username || url.password || url.search) {
    throw new InputError('A server address cannot hold credentials or a query. Give the key as an API key option')
  }
  return url.origin + (url.pathname.replace(/\/+$/, '').replace(/\/chat\/completions$/, '') || '/v1')
}

/** A chat client for any OpenAI-style server. */
export class Client {
  readonly server: ServerIdentity
  /** Only a SwimBird server's. */
  readonly card: ModelCard | undefined
  readonly #endpoint: Endpoint
  #failuresInARow = 0
  #lastSuccess = performance.now()

  private constructor (endpoint: Endpoint, server: ServerIdentity, card: ModelCard | undefined) {
    this.#endpoint = endpoint
    this.server = server
    this.card = card
  }

  static async connect (endpoint: Endpoint): Promise<Client> {
    const url = apiBase(endpoint.url)
    const models = await listModels(url, endpoint)
    const model = endpoint.model ?? models[0]?.id
    if (model === undefined) throw new InputError(`${url}/models lists no model. Name one with the model option`)
    const named = models.find(({ id }) => id === model)
    // SwimBird answers to any name with its one model.
    const card = [named ?? models[0]].find((card) => card?.owned_by === 'swimbird' || card?.fingerprint !== undefined)
    return new Client(endpoint, { url, model, root: named?.root, fingerprint: card?.fingerprint }, card)
  }

  /** A system message is the whole system prompt, as on other servers and in training. They may refuse the field. */
  encode (messages: Message[], fields: object): Buffer {
    const alone = this.card && messages[0]?.role === 'system' && { default_system_prompt: false }
    return Buffer.from(JSON.stringify({ model: this.server.model, ...alone, ...fields, messages }))
  }

  /** Asks for a whole reply, and tries again while the failure may pass. */
  async complete (messages: Message[], fields: object): Promise<Completion> {
    const body = this.encode(messages, { ...fields, stream: false })
    const completion = await this.#retrying(() => this.#post(body, readCompletion))
    this.#checkFingerprint(completion)
    return completion
  }

  /** Sends any request as it is. A 429 from SwimBird means only that it is full, so those use up no retries. */
  async send (route: string, fields: object): Promise<HttpReply> {
    const body = Buffer.from(JSON.stringify(fields))
    const read: Reader<HttpReply> = async (response, head) => ({ ...head, body: await response.json() })
    for (;;) {
      try {
        const reply = await this.#retrying(() => exchange(`${this.server.url}/${route}`, this.#endpoint, read, body))
        this.#checkFingerprint(reply.body)
        return reply
      } catch (error) {
        const isFull = this.card && error instanceof RequestError && error.status === 429
        if (!isFull || performance.now() - this.#lastSuccess > LONGEST_CROWDING_MS) throw error
        await sleep(Math.max(error.retryAfterMs, FIRST_RETRY_MS))
      }
    }
  }

  /** Tells a fault of one request from a server that has gone. */
  isUp (): Promise<boolean> {
    return listModels(this.server.url, this.#endpoint).then(() => true, () => false)
  }

  /** Sends an encoded streaming request once, and hands over each chunk with the time its bytes arrived. */
  async stream (body: Buffer, onChunk: (chunk: Chunk, arrivedAt: number) => void): Promise<void> {
    await this.#post(body, async (response) => {
      let arrivedAt = 0
      const parser = createParser({
        onEvent ({ data }) {
          if (data === '[DONE]') return
          const chunk = JSON.parse(data) as Chunk
          if (chunk.error) throw new Error(`The stream failed: ${errorText(data)}`)
          onChunk(chunk, arrivedAt)
        }
      })
      const decoder = new TextDecoder()
      for await (const bytes of response) {
        arrivedAt = performance.now()
        parser.feed(decoder.decode(bytes, { stream: true }))
      }
    })
  }

  async #retrying<T> (send: () => Promise<T>): Promise<T> {
    for (let attempt = 0; ; attempt++) {
      try {
        const result = await send()
        this.#failuresInARow = 0
        this.#lastSuccess = performance.now()
        return result
      } catch (error) {
        if (!(error instanceof RequestError && error.transient)) throw error
        if (attempt >= (this.#endpoint.retries ?? 0) || this.#failuresInARow >= FAILURES_BEFORE_GIVING_UP) {
          if (error.status !== 429) this.#failuresInARow++
          throw error
        }
        await sleep(Math.min(Math.max(error.retryAfterMs, FIRST_RETRY_MS * 2 ** attempt), LONGEST_RETRY_MS))
      }
    }
  }

  /** A restart, or another replica, may put other weights behind the address. That stops the run. */
  #checkFingerprint (reply: unknown): void {
    const { url, fingerprint } = this.server
    const now = (reply as { system_fingerprint?: string } | null)?.system_fingerprint
    if (fingerprint && now && now !== fingerprint) {
      throw new Error(`The model at ${url} changed during the run: its fingerprint was ${fingerprint} and is now ${now}`)
    }
  }

  #post<T> (body: Buffer, read: Reader<T>): Promise<T> {
    return exchange(`${this.server.url}/chat/completions`, this.#endpoint, read, body)
  }
}

type ResponseBody = Dispatcher.ResponseData['body']
type Reader<T> = (body: ResponseBody, head: Omit<HttpReply, 'body'>) => Promise<T>

async function readCompletion (body: ResponseBody): Promise<Completion> {
  const text = await body.text()
  const completion = JSON.parse(text) as Completion
  if (!completion.choices?.[0]?.message) throw new Error(`The reply holds no choice: ${errorText(text)}`)
  // vLLM ends a reply so when it is shut down.
  if (completion.choices.some(({ finish_reason: reason }) => reason === 'abort')) throw new Error('The server gave up')
  return completion
}

async function listModels (url: string, endpoint: Endpoint): Promise<ModelCard[]> {
  try {
    const listing = await exchange(`${url}/models`, { ...endpoint, timeoutSeconds: LISTING_TIMEOUT_SECONDS },
      (body) => body.json())
    return (listing as { data?: ModelCard[] }).data ?? []
  } catch (error) {
    const { status, message, transient } = error as RequestError
    // A gateway may serve chat and no listing.
    if (endpoint.model !== undefined && !transient && status !== 401) return []
    throw new InputError(`Cannot list the models at ${url}: ${message}`)
  }
}

async function exchange<T> (url: string, endpoint: Endpoint, read: Reader<T>, body?: Buffer): Promise<T> {
  const deadline = new AbortController()
  const timer = setTimeout(() => deadline.abort(), endpoint.timeoutSeconds * 1000)
  try {
    const response = await request(url, {
      dispatcher,
      body,
      method: body ? 'POST' : 'GET',
      signal: deadline.signal,
      headers: { 'content-type': 'application/json', authorization: endpoint.apiKey && `Bearer ${endpoint.apiKey}` }
    })
    const { statusCode, headers } = response
    const head = { status: statusCode, requestId: headers['x-request-id']?.toString() }
    if (statusCode < 300) return await read(response.body, head)
    const text = await response.body.text()
    const retryAfterMs = Number(headers['retry-after']) * 1000 || 0
    throw new RequestError(`HTTP ${statusCode}: ${errorText(text)}`, { ...head, body: jsonIn(text) ?? null }, retryAfterMs)
  } catch (error) {
    if (error instanceof RequestError) throw error
    if (deadline.signal.aborted) throw new RequestError(`No whole reply within ${endpoint.timeoutSeconds} s`)
    const { message, code } = error as NodeJS.ErrnoException
    throw new RequestError(message || String(code))
  } finally {
    clearTimeout(timer)
  }
}

/** The message of an OpenAI-style error, or the start of whatever a proxy sent in its place. */
function errorText (body: string): string {
  return String(jsonIn(body)?.error?.message ?? body).slice(0, 300).replace(/\s+/g, ' ').trim()
}
