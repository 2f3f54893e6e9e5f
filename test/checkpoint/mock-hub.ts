// A model hub on loopback. Like the real one, it sends large files to a second origin and small ones to another path.
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { readdirSync, readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { CHECKPOINT } from './copies.ts'

export const REPOSITORY = 'example/bird'

export async function listen (t, handler) {
  const server = createServer(handler).listen(0, '127.0.0.1')
  await once(server, 'listening')
  t.teardown(() => {
    server.close().closeAllConnections()
  })
  return `http://127.0.0.1:${server.address().port}`
}

const isLarge = name => name.endsWith('.safetensors')

export function checksumOf (name, data) {
  return (isLarge(name) ? createHash('sha256') : createHash('sha1').update(`blob ${data.length}\0`))
    .update(data)
    .digest('hex')
}

export async function startHub (t) {
  const hub = {
    endpoint: '',
    commit: 'a'.repeat(40),
    files: new Map(readdirSync(CHECKPOINT).map(name => [name, readFileSync(join(CHECKPOINT, name))])),
    token: undefined,
    status: undefined,
    /** May answer in the hub's place, with [status, headers]. */
    intercept: (request): any => undefined,
    requests: [],
    claimedBytes: undefined,
    honoursRanges: true,
    /** Sends the body of a large file. */
    send: (response, data) => {
      response.end(data)
    },
    /** Requests for the bodies of large files. */
    downloads: []
  }
  const storage = await listen(t, (request, response) => {
    const name = request.url.slice(1)
    const start = hub.honoursRanges ? Number(/^bytes=(\d+)-$/.exec(request.headers.range ?? '')?.[1] ?? 0) : 0
    const data = hub.files.get(name).subarray(start)
    hub.downloads.push({ name, start, authorization: request.headers.authorization })
    hub.send(response.writeHead(start > 0 ? 206 : 200, { 'content-length': data.length }), data)
  })
  hub.endpoint = await listen(t, (request, response) => {
    const [, cached, revision, name] =
      new RegExp(`^(/cache)?/${REPOSITORY}/resolve/([^/]+)/(.+)$`).exec(request.url) ?? []
    const data = hub.files.get(name)
    hub.requests.push({ method: request.method, name, authorization: request.headers.authorization })
    const answer = hub.intercept(request)
    if (answer) return response.writeHead(...answer).end()
    if (hub.status !== undefined) return response.writeHead(hub.status).end()
    if (hub.token !== undefined && request.headers.authorization !== `Bearer ${hub.token}`) {
      return response.writeHead(401).end()
    }
    if (data === undefined || !['main', hub.commit].includes(revision)) return response.writeHead(404).end()
    const etag = `"${checksumOf(name, data)}"`
    response.setHeader('x-repo-commit', hub.commit)
    if (isLarge(name)) {
      return response
        .writeHead(302, {
          location: `${storage}/${name}`,
          'x-linked-etag': etag,
          'x-linked-size': hub.claimedBytes ?? data.length
        })
        .end()
    }
    if (cached === undefined) return response.writeHead(307, { location: `/cache${request.url}` }).end()
    response.writeHead(200, { etag: `W/${etag}`, 'content-length': data.length }).end(data)
  })
  return hub
}
