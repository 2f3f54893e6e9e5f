// Puts the app on a socket, and takes it off again without losing a request.
import { lookup } from 'node:dns/promises'
import { once } from 'node:events'
import { type AddressInfo, createServer, isIPv6, Server } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { acceptBacklog } from './accept-backlog.ts'
import type { App } from './app.ts'
import { errors } from './errors.ts'
import { onClose } from './exchange.ts'

export interface DrainTimes {
  /** How long new connections are still taken after /health turns to 503, while a load balancer catches up. */
  delaySeconds: number
  /** How long open requests then have to finish. */
  timeoutSeconds: number
}

export interface Listener {
  url: string
  drain: (times: DrainTimes) => Promise<void>
}

/** A kept-alive connection may have a request on its way, so it is closed only after this much silence. */
const QUIET_MILLISECONDS = 1000
/** For the errors of requests that were cut off to reach their clients. */
const FLUSH_MILLISECONDS = 1000
const POLL_MILLISECONDS = 20
const BACKLOG = 4096

/** The one address that a host name stands for. */
export async function resolveHost (host: string): Promise<string> {
  // Clients that ask for `localhost` try both families, but many are given 127.0.0.1.
  return host === 'localhost' ? '127.0.0.1' : (await lookup(host.replace(/^\[|\]$/g, ''))).address
}

/** Fails now, rather than after minutes of loading, if the port cannot be had. */
export async function checkPort (host: string, port: number): Promise<void> {
  const probe = createServer(socket => socket.destroy()).listen(port, host)
  await once(probe, 'listening')
  await once(probe.close(), 'close')
}

async function waitUntil (condition: () => boolean, milliseconds: number): Promise<void> {
  const deadline = performance.now() + milliseconds
  while (!condition() && performance.now() < deadline) await sleep(POLL_MILLISECONDS)
}

function localUrl ({ address, port }: AddressInfo): string {
  const host = { '0.0.0.0': '127.0.0.1', '::': '::1' }[address] ?? address
  return `http://${isIPv6(host) ? `[${host}]` : host}:${port}`
}

export async function listen ({ fastify, health, admission }: App, host: string, port: number): Promise<Listener> {
  const { server } = fastify
  let connections = 0
  let openRequests = 0
  let lastActive = 0
  server.on('connection', socket => {
    connections++
    lastActive = performance.now()
    socket.on('close', () => connections--)
  })
  server.prependListener('request', (request, response) => {
    if (health.draining) response.shouldKeepAlive = false
    openRequests++
    onClose(request, response, () => {
      openRequests--
      lastActive = performance.now()
    })
  })
  acceptBacklog(server)
  await fastify.ready()
  await once(server.listen({ host, port, backlog: BACKLOG }), 'listening')

  async function drain ({ delaySeconds, timeoutSeconds }: DrainTimes): Promise<void> {
    health.draining = true
    await waitUntil(() => health.hasFailed, delaySeconds * 1000)
    // A refused connection is safe for a proxy to retry elsewhere. http.Server's own close() would also cut idle
    // connections, and with them any request already on the wire, which is not.
    Server.prototype.close.call(server)
    const closedAt = performance.now()
    const isQuiet = (): boolean =>
      openRequests === 0 && performance.now() - Math.max(lastActive, closedAt) > QUIET_MILLISECONDS
    await waitUntil(() => connections === 0 || isQuiet() || health.hasFailed, timeoutSeconds * 1000)
    admission.shut(errors.shuttingDown())
    await waitUntil(() => openRequests === 0, FLUSH_MILLISECONDS)
    server.closeAllConnections()
    await fastify.close()
  }

  return { url: localUrl(server.address() as AddressInfo), drain }
}
