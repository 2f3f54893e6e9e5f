// Who may use the server: API keys, and the rules that keep other people's web pages away from it.
import { createHash } from 'node:crypto'
import type { IncomingHttpHeaders } from 'node:http'
import { isIP } from 'node:net'
import { isLoopback } from './addresses.ts'
import { errors } from './errors.ts'
import type { ServerSettings } from './settings.ts'

/** Names that nobody can register: single labels, and the suffixes kept for private use. */
const PRIVATE_NAME = /^[^.]+$|\.(localhost|local|internal)$/

const digest = (bytes: Buffer): string => createHash('sha256').update(bytes).digest('base64')
const parseUrl = (text: string): URL | undefined => (URL.canParse(text) ? new URL(text) : undefined)

/** Returns a check that gives the caller's cache scope, which also names the key in logs. */
export function keyCheck (keys: readonly string[]): (headers: IncomingHttpHeaders) => string {
  if (keys.length === 0) return () => ''
  // Comparing digests takes a time that says nothing about the keys.
  const scopes = new Map(keys.map((key, i) => [digest(Buffer.from(key)), `key-${i + 1}`]))
  const scopeOf = (key: unknown): string | undefined =>
    typeof key === 'string' ? scopes.get(digest(Buffer.from(key, 'latin1'))) : undefined
  return headers => {
    const scope = scopeOf(/^bearer +(.+)$/i.exec(headers.authorization ?? '')?.[1]) ?? scopeOf(headers['x-api-key'])
    if (scope === undefined) throw errors.invalidApiKey()
    return scope
  }
}

function isSameOrigin (origin: string, headers: IncomingHttpHeaders): boolean {
  // The browser's own verdict holds even behind a proxy that rewrites Host, but is sent only to https and localhost.
  const site = headers['sec-fetch-site']
  if (site !== undefined) return site === 'same-origin' || site === 'none'
  const page = parseUrl(origin)
  // nginx's `$host` has no port.
  const names = page ? [page.host, page.hostname] : []
  return [headers.host, headers['x-forwarded-host']].some(
    host => typeof host === 'string' && names.includes(host.toLowerCase())
  )
}

/**
 * Forms and text/plain posts need no preflight, so CORS alone would let any page spend the server's time. And a
 * page whose name is re-pointed at the server counts as same-origin, so without keys the name is checked too.
 */
export function browserCheck (settings: ServerSettings): (headers: IncomingHttpHeaders, localAddress?: string) => void {
  const { corsOrigins, allowedHosts, apiKeys } = settings
  const anyName = apiKeys.length > 0 || allowedHosts.includes('*')

  function isKnownName (host: string): boolean {
    const name = host
      .toLowerCase()
      .replace(/:\d*$/, '')
      .replace(/^\[|\]$/g, '')
    return isIP(name) !== 0 || PRIVATE_NAME.test(name) || allowedHosts.includes(name)
  }

  return (headers, localAddress = '127.0.0.1') => {
    const { origin, host = 'localhost' } = headers
    if (origin !== undefined) {
      if (corsOrigins.includes(origin) || corsOrigins.includes('*')) return
      if (!isSameOrigin(origin, headers)) throw errors.originRefused()
    }
    if (anyName || isKnownName(host)) return
    // A re-pointed page cannot be https, as we speak no TLS, and its every POST carries an Origin.
    const innocent =
      origin === undefined
        ? 'x-forwarded-for' in headers || 'forwarded' in headers || !isLoopback(localAddress)
        : origin.startsWith('https:')
    if (!innocent) throw errors.hostRefused()
  }
}
