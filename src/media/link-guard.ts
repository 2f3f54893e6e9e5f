// Holds links to an address rule. It is applied to the address being dialled, so neither a redirect nor a name that
// changes its answer can get round it.
import dns from 'node:dns'
import { isIP, type LookupFunction } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { buildConnector, type Dispatcher, EnvHttpProxyAgent, Pool } from 'undici'

type AddressRule = (address: string) => boolean

/** Behind a proxy there is often no name server, and none to say so. */
const LOOKUP_MILLISECONDS = 2000
const LOCAL_NAME = /^[^.]*\.?$|\.(localhost|local|localdomain|internal|lan|home\.arpa|svc)\.?$/

export class AddressRefused extends Error {}
/** Its message is for the client. */
export class RouteFailed extends Error {}

function directConnector (allows: AddressRule): buildConnector.connector {
  const lookup: LookupFunction = (hostname, options, callback) => {
    dns.lookup(hostname, { ...options, all: true }, (error, found) => {
      const allowed = error ? [] : found.filter(({ address }) => allows(address))
      const [first] = allowed
      if (!first) callback(error ?? new AddressRefused(), [])
      else if (options.all) callback(null, allowed)
      else callback(null, first.address, first.family)
    })
  }
  const connect = buildConnector({ lookup })
  return (target, callback) => {
    // Node does not look up a literal address.
    if (isIP(target.hostname) && !allows(target.hostname)) queueMicrotask(() => callback(new AddressRefused(), null))
    else connect(target, callback)
  }
}

function addressesOf (host: string): Promise<string[]> {
  if (isIP(host)) return Promise.resolve([host])
  const found = new Promise<string[]>(resolve => {
    dns.lookup(host, { all: true }, (error, all) => resolve(error ? [] : all.map(({ address }) => address)))
  })
  return Promise.race([found, sleep(LOOKUP_MILLISECONDS, [], { ref: false })])
}

/**
 * What to ask the proxy to dial for `host:port`. A plain link gets the address that we checked. An https link keeps its
 * name, which proxies' own rules go by: only a host with that name's certificate can then answer.
 */
async function tunnelTarget (authority: string, protocol: string, allows: AddressRule): Promise<string> {
  const [, host = '', port] = /^\[?(.*?)\]?:(\d+)$/.exec(authority) ?? []
  const addresses = await addressesOf(host)
  if (!addresses.every(allows)) throw new AddressRefused()
  const address = addresses.find(address => isIP(address) === 4) ?? addresses[0]
  if (address !== undefined) return protocol === 'https:' ? authority : `${isIP(address) === 6 ? `[${address}]` : address}:${port}`
  // With every private range allowed, there is nothing to check.
  if (['10.0.0.1', '127.0.0.1', '169.254.0.1'].every(allows)) return authority
  if (LOCAL_NAME.test(host)) throw new AddressRefused()
  if (protocol === 'https:') return authority
  throw new RouteFailed('its host cannot be looked up here, so its address cannot be checked. Use an https link')
}

const variable = (name: string): string => process.env[name] ?? process.env[name.toUpperCase()] ?? ''

/** SOCKS proxies are passed over, since undici gives no way to check what they dial. */
function proxyIn (name: string): string {
  const value = variable(name)
  const url = value.includes('://') ? value : `http://${value}`
  return /^https?:/i.test(url) && URL.canParse(url) ? url : ''
}

/** For links of one protocol. Goes through the proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY describe, if any. */
export function guardedDispatcher (protocol: 'http:' | 'https:', allows: AddressRule): Dispatcher {
  const clientFactory = (proxy: URL, options: object): Dispatcher => {
    const pool = new Pool(proxy, options)
    const connect = pool.connect.bind(pool)
    return Object.assign(pool, {
      async connect (tunnel: Dispatcher.ConnectOptions & { headers: object }) {
        const path = await tunnelTarget(tunnel.path, protocol, allows)
        const opened = await connect({ ...tunnel, path, headers: { ...tunnel.headers, host: path } })
        if (opened.statusCode === 200) return opened
        opened.socket.destroy()
        throw new RouteFailed(`the proxy answered ${opened.statusCode}`)
      }
    })
  }
  return new EnvHttpProxyAgent({
    httpProxy: proxyIn('http_proxy'),
    httpsProxy: proxyIn('https_proxy'),
    // A proxy's loopback is not ours.
    noProxy: variable('no_proxy') === '*' ? '*' : `${variable('no_proxy')},localhost,127.0.0.1,[::1]`,
    connect: directConnector(allows),
    clientFactory
  })
}
