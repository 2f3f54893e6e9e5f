// Fetches what an http(s) link names: a picture, a document or a video.
import { pipeline, type Readable, type Transform } from 'node:stream'
import { createBrotliDecompress, createUnzip } from 'node:zlib'
import { type Dispatcher, request } from 'undici'
import { AddressRefused, guardedDispatcher, RouteFailed } from '../media/link-guard.ts'
import { addressRule } from './addresses.ts'
import type { Ticket } from './admission.ts'
import { ApiError, errors } from './errors.ts'
import type { ServerSettings } from './settings.ts'
import { readAll } from './upload.ts'

const REDIRECTS = new Set([301, 302, 303, 307, 308])
const HEADERS = {
  // Some image hosts refuse a client without a name, and some pick a format by Accept.
  'user-agent': 'SwimBird (image fetcher)',
  accept: 'image/png, image/jpeg, image/*;q=0.8, */*;q=0.1'
}

/** We ask for none of them, but object stores send a file as it was uploaded. */
const DECOMPRESSORS = new Map<string, () => Transform>([
  ['gzip', createUnzip], ['x-gzip', createUnzip], ['deflate', createUnzip], ['br', createBrotliDecompress]
])

function webUrl (text: string, source: string, base?: URL): URL {
  const url = URL.canParse(text, base?.href) ? new URL(text, base) : undefined
  if (url?.protocol === 'http:' || url?.protocol === 'https:') return url
  if (!base && url?.protocol === 'data:') throw errors.invalidImageUrl(source, 'the data URL has no comma')
  throw errors.invalidImageUrl(source, base
    ? 'the URL redirects to something other than http(s)'
    : `the image must be a data URL or an http(s) URL${url ? `, not ${url.protocol.slice(0, 20)}` : ''}`)
}

export class ImageFetcher {
  readonly #settings: ServerSettings
  readonly #dispatchers: Record<string, Dispatcher>

  constructor (settings: ServerSettings) {
    this.#settings = settings
    const allows = addressRule(settings.imageNetworks)
    this.#dispatchers = { 'http:': guardedDispatcher('http:', allows), 'https:': guardedDispatcher('https:', allows) }
  }

  async fetch (text: string, source: string, ticket: Ticket): Promise<Buffer> {
    const { imageTimeoutSeconds } = this.#settings
    const stop = new AbortController()
    const cancel = (): void => stop.abort(ticket.signal.reason)
    const timer = setTimeout(() => {
      stop.abort(errors.imageFetchFailed(source, `it took more than ${imageTimeoutSeconds} s`))
    }, imageTimeoutSeconds * 1000)
    ticket.signal.addEventListener('abort', cancel)
    try {
      ticket.signal.throwIfAborted()
      return await this.#follow(webUrl(text, source), source, ticket, stop.signal)
    } catch (error) {
      if (error instanceof ApiError) throw error
      if (error instanceof AddressRefused) throw errors.imageAddressRefused(source)
      if (error instanceof RouteFailed) throw errors.imageFetchFailed(source, error.message)
      throw errors.imageFetchFailed(source, (error as NodeJS.ErrnoException).code ?? 'the connection failed')
    } finally {
      clearTimeout(timer)
      ticket.signal.removeEventListener('abort', cancel)
    }
  }

  async close (): Promise<void> {
    await Promise.all(Object.values(this.#dispatchers).map(dispatcher => dispatcher.destroy()))
  }

  async #follow (url: URL, source: string, ticket: Ticket, signal: AbortSignal): Promise<Buffer> {
    const { maxImageRedirects, maxBodyBytes } = this.#settings
    for (let redirects = 0; redirects <= maxImageRedirects; redirects++) {
      const dispatcher = this.#dispatchers[url.protocol]
      const { statusCode, headers, body } = await request(url, { dispatcher, headers: HEADERS, signal })
      let content: Readable | undefined
      try {
        if (REDIRECTS.has(statusCode) && typeof headers.location === 'string') {
          url = webUrl(headers.location, source, url)
          continue
        }
        if (statusCode !== 200) throw errors.imageFetchFailed(source, `its host answered ${statusCode}`)
        const declaredBytes = Number(headers['content-length'] ?? 0)
        if (declaredBytes > maxBodyBytes) throw errors.bodyTooLarge(maxBodyBytes)
        const decompressor = DECOMPRESSORS.get(String(headers['content-encoding']).toLowerCase())?.()
        if (decompressor === undefined) return await readAll(body, declaredBytes, ticket, signal)
        content = pipeline(body, decompressor, () => {})
        return await readAll(content, 0, ticket, signal)
      } finally {
        content?.destroy()
        body.on('error', () => {}).destroy()
      }
    }
    throw errors.imageFetchFailed(source, `it redirects more than ${maxImageRedirects} times`)
  }
}
