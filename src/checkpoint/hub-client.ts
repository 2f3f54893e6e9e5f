// The hub's "resolve" protocol, which mirrors also speak.
import { setTimeout as sleep } from 'node:timers/promises'
import { Agent, type Dispatcher, EnvHttpProxyAgent, fetch, type Headers, type Response } from 'undici'
import { CheckpointError, messageOf } from './files.ts'
import type { HubSettings } from './hub-settings.ts'

const MAX_REDIRECTS = 10
const TIMEOUTS = { connectTimeout: 10_000, headersTimeout: 60_000, bodyTimeout: 60_000 }
const HURRIED_TIMEOUTS = { ...TIMEOUTS, headersTimeout: 10_000 }
/** The pauses between tries, when there is no answer, and when the answer is a 429 or 5xx that names no wait. */
const UNREACHABLE_PAUSES_MS = [250, 500, 1000]
const BUSY_PAUSES_MS = [1000, 2000, 4000, 8000, 8000]
/** Twice the hub's window for rate limits. */
const LONGEST_WAIT_MS = 600_000

export interface RemoteFile {
  name: string
  commit: string
  /** SHA-256 of a large file, or Git's SHA-1 of a small one. Also its name in the cache. */
  checksum: string
  bytes: number
}

/** The hub did not give what was asked for, through no fault of the model or of this machine. */
export class HubError extends CheckpointError {}

/** A body that broke off or arrived wrong, which another try may cure. */
export class TransferError extends HubError {}

export function createDispatcher (settings: HubSettings, timeouts = TIMEOUTS): Dispatcher {
  return settings.useProxyVariables === true ? new EnvHttpProxyAgent(timeouts) : new Agent(timeouts)
}

/** From `RateLimit: "resolvers";r=0;t=55`, which counts whole seconds, or else from `Retry-After`. */
function waitAskedFor (headers: Headers): number | undefined {
  const [, reset] = /;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)/.exec(headers.get('ratelimit') ?? '') ?? []
  if (reset !== undefined) return (Number(reset) + 1) * 1000
  const after = headers.get('retry-after') ?? ''
  const wait = /^\d+$/.test(after) ? Number(after) * 1000 : Date.parse(after) - Date.now()
  return Number.isNaN(wait) ? undefined : Math.max(wait, 0)
}

interface Ask { method: 'HEAD' | 'GET', headers?: Record<string, string>, signal?: AbortSignal }

export class HubClient {
  readonly #repository: string
  readonly #endpoint: string
  readonly #settings: HubSettings
  readonly #hurried: boolean
  readonly #token: string | undefined
  readonly #dispatcher: Dispatcher
  readonly #closed = new AbortController()
  #tokenRefused = false
  #waitAnnouncedUntil = 0

  /** A `hurried` client has a cached copy to fall back on, so it tries each request once. */
  constructor (repository: string, settings: HubSettings, hurried: boolean) {
    this.#repository = repository
    this.#settings = settings
    this.#hurried = hurried
    this.#endpoint = (settings.endpoint ?? 'https://huggingface.co').replace(/\/+$/, '')
    if (!/^https?:\/\//.test(this.#endpoint) || !URL.canParse(this.#endpoint)) {
      throw new CheckpointError(`HF_ENDPOINT must be an http or https URL, not "${this.#endpoint}"`)
    }
    this.#token = settings.token
    // Checked here because fetch would quote the token in its own error.
    if (/[^!-~]/.test(this.#token ?? '')) {
      throw new CheckpointError(`${this.#tokenName} has a character that no token has`)
    }
    this.#dispatcher = createDispatcher(settings, hurried ? HURRIED_TIMEOUTS : TIMEOUTS)
  }

  /** Returns undefined if the revision has no such file. */
  async describe (revision: string, name: string): Promise<RemoteFile | undefined> {
    const hops = await this.#follow(this.#url(revision, name), { method: 'HEAD' })
    const last = hops.at(-1) as Response
    if (last.status === 404) return undefined
    if (last.status >= 400) throw this.#refusal(last, name)
    const told = (key: string): string | undefined => hops.map(hop => hop.headers.get(key)).find(value => value !== null)
    const commit = told('x-repo-commit') ?? ''
    const checksum = (told('x-linked-etag') ?? last.headers.get('etag') ?? '').replace(/^W\/|"/g, '')
    const bytes = told('x-linked-size') ?? (last.ok ? last.headers.get('content-length') : null) ?? ''
    // The first two become paths in the cache.
    if (!/^[0-9a-f]{40}$/.test(commit) || !/^[0-9a-f]{40}([0-9a-f]{24})?$/.test(checksum) || !/^\d+$/.test(bytes)) {
      throw new HubError(`${this.#endpoint} gave no commit, checksum or size for ${name}. Is it a model hub?`)
    }
    return { name, commit, checksum, bytes: Number(bytes) }
  }

  /** Asks for the bytes from `offset` on. `start` is where those sent begin, since a server may ignore the range. */
  async read (
    file: RemoteFile,
    offset: number,
    signal: AbortSignal
  ): Promise<{ start: number; body: AsyncIterable<Uint8Array> }> {
    const headers = offset > 0 ? { range: `bytes=${offset}-` } : undefined
    const hops = await this.#follow(this.#url(file.commit, file.name), { method: 'GET', headers, signal })
    const last = hops.at(-1) as Response
    if (!last.ok || last.body === null) throw this.#refusal(last, file.name)
    return { start: last.status === 206 ? offset : 0, body: last.body }
  }

  async close (): Promise<void> {
    this.#closed.abort()
    await this.#dispatcher.destroy()
  }

  get #tokenName (): string {
    const { tokenFile } = this.#settings
    return tokenFile === undefined ? 'HF_TOKEN' : `the login saved in ${tokenFile}`
  }

  #url (revision: string, name: string): URL {
    const path = [revision, name].map(encodeURIComponent).join('/')
    return new URL(`${this.#endpoint}/${this.#repository}/resolve/${path}`)
  }

  /** Every response on the way. A HEAD stops at one that has the linked file's size: the rest is only storage. */
  async #follow (first: URL, ask: Ask): Promise<Response[]> {
    const hops: Response[] = []
    for (let url = first, atHome = true; hops.length <= MAX_REDIRECTS;) {
      const response = await this.#sendPatiently(url, ask, atHome)
      hops.push(response)
      const location = response.status >= 300 && response.status < 400 ? response.headers.get('location') : null
      if (location === null || (ask.method === 'HEAD' && response.headers.has('x-linked-size'))) return hops
      await response.body?.cancel()
      const next = URL.parse(location, url.href)
      if (next === null || !/^https?:$/.test(next.protocol)) throw new HubError(`${url.origin} redirects to no address`)
      url = next
      atHome &&= url.origin === first.origin
    }
    throw new HubError(`${this.#endpoint} redirects more than ${MAX_REDIRECTS} times for ${this.#repository}`)
  }

  /** Waits out a rate limit or a passing fault. The last response is returned whatever its status. */
  async #sendPatiently (url: URL, ask: Ask, atHome: boolean): Promise<Response> {
    const signal = ask.signal ?? this.#closed.signal
    for (let tries = 0; ; tries++) {
      let pause
      try {
        const response = await this.#send(url, ask, atHome)
        if (this.#hurried || tries === BUSY_PAUSES_MS.length || !isBusy(response)) return response
        pause = waitAskedFor(response.headers) ?? BUSY_PAUSES_MS[tries] as number
        if (pause > LONGEST_WAIT_MS) return response
        await response.body?.cancel()
        this.#announceWait(`${url.origin} answered ${response.status}`, pause)
      } catch (error) {
        pause = UNREACHABLE_PAUSES_MS[tries]
        if (this.#hurried || pause === undefined) {
          throw new HubError(`${url.origin} cannot be reached for ${this.#repository}: ${messageOf(error)}`)
        }
      }
      await sleep(pause, undefined, { signal })
    }
  }

  /** The token goes to the endpoint alone. Once it is refused it is left out, since a public model needs none. */
  async #send (url: URL, ask: Ask, atHome: boolean): Promise<Response> {
    const withToken = atHome && this.#token !== undefined && !this.#tokenRefused
    const headers: Record<string, string> = { 'accept-encoding': 'identity', 'user-agent': 'swimbird', ...ask.headers }
    if (withToken) headers.authorization = `Bearer ${this.#token}`
    const response = await fetch(url, { ...ask, headers, redirect: 'manual', dispatcher: this.#dispatcher })
    if (!withToken || response.status !== 401) return response
    await response.body?.cancel()
    if (!this.#tokenRefused) this.#settings.notify?.(`${url.origin} refused ${this.#tokenName}. Trying without it.`)
    this.#tokenRefused = true
    return await this.#send(url, ask, atHome)
  }

  /** Once for all the requests that meet the same limit. */
  #announceWait (cause: string, milliseconds: number): void {
    if (performance.now() < this.#waitAnnouncedUntil) return
    this.#waitAnnouncedUntil = performance.now() + milliseconds
    this.#settings.notify?.(`${cause}. Trying again in ${Math.ceil(milliseconds / 1000)} s.`)
  }

  #refusal (response: Response, name: string): HubError {
    const { origin } = new URL(response.url)
    const problem = `${origin} answered ${response.status} for ${name} of ${this.#repository}`
    if (isBusy(response)) {
      const wait = waitAskedFor(response.headers)
      return new HubError(wait ? `${problem}, and asks for a wait of ${Math.ceil(wait / 1000)} s` : problem)
    }
    const remedy = this.#tokenRefused
      ? `note that it refused ${this.#tokenName}, which may have expired. Run "hf auth login", or set a new HF_TOKEN`
      : this.#token !== undefined && origin !== new URL(this.#endpoint).origin
        ? `note that the token goes to HF_ENDPOINT alone, and ${this.#endpoint} sent the request on`
        : 'set HF_TOKEN to a token that may read it'
    return new HubError(
      `${problem}. No local folder has that name either. Check the name; if the model is private or gated, ${remedy}`
    )
  }
}

function isBusy ({ status }: Response): boolean {
  return status === 408 || status === 429 || status >= 500
}
