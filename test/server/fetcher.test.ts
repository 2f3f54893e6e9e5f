// Links that are compressed, or lie beyond a proxy. Every host here is a mock on loopback, and so is every name.
import dns from 'node:dns'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { connect } from 'node:net'
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib'
import t from 'tap'
import { errors } from '../../src/server/errors.ts'
import { ImageFetcher } from '../../src/server/image-fetcher.ts'
import { DEFAULT_SETTINGS } from '../../src/server/settings.ts'

const FILE = Buffer.from('the bytes of a picture')
const LIMIT = 100_000
/** 127.0.0.1 is allowed, and so stands for the public internet. ::1 stands for a private network. */
const NAMES = { 'public.test': ['127.0.0.1'], 'private.test': ['::1'], 'both.test': ['127.0.0.1', '::1'] }

async function listen (server) {
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.teardown(() => server.close().closeAllConnections())
  return server.address().port
}

const BODIES = {
  gzip: gzipSync(FILE), deflate: deflateSync(FILE), br: brotliCompressSync(FILE), bomb: gzipSync(Buffer.alloc(100 * LIMIT)), cut: gzipSync(FILE).subarray(0, -9)
}
const hostHeaders = []
const port = await listen(createServer(({ url, headers }, response) => {
  const name = url.slice(1)
  hostHeaders.push(headers.host)
  if (name === 'inward') response.writeHead(302, { location: `http://private.test:${port}/` }).end()
  else if (name === '') response.end(FILE)
  else response.writeHead(200, { 'content-encoding': ['deflate', 'br'].includes(name) ? name : 'gzip' }).end(BODIES[name])
}))

const tunnels = []
const proxyPort = await listen(createServer().on('connect', ({ url, headers }, socket) => {
  tunnels.push(url)
  socket.on('error', () => {})
  if (headers['proxy-authorization'] !== `Basic ${btoa('user:word')}`) return socket.end('HTTP/1.1 407 No\r\n\r\n')
  socket.write('HTTP/1.1 200 OK\r\n\r\n')
  socket.pipe(connect(port, '127.0.0.1').on('error', () => {})).pipe(socket)
}))
const PROXY = `http://user:word@127.0.0.1:${proxyPort}`

dns.lookup = (name, options, callback) => {
  const found = NAMES[name]?.map(address => ({ address, family: address.includes(':') ? 6 : 4 }))
  setImmediate(callback, found ? null : Object.assign(new Error(), { code: 'ENOTFOUND' }), ...options.all ? [found] : [found?.[0].address, 4])
}

/** The bytes or the error, and what the proxy was asked to dial. */
async function outcome (link, variables = {}) {
  for (const name of Object.keys(process.env)) if (/_proxy$/i.test(name)) delete process.env[name]
  Object.assign(process.env, variables)
  const fetcher = new ImageFetcher({ ...DEFAULT_SETTINGS, imageNetworks: ['127.0.0.1'] })
  let received = 0
  const receive = bytes => {
    if ((received += bytes) > LIMIT) throw errors.bodyTooLarge(LIMIT)
  }
  const result = await fetcher.fetch(link.replace('PORT', port), 'link', { signal: new AbortController().signal, receive })
    .then(String, error => `${error.code}: ${error.message}`)
  await fetcher.close()
  return [result, ...tunnels.splice(0).map(target => target.replace(port, 'PORT'))]
}

t.test('a compressed link is read, within the size limit', async t => {
  for (const name of ['gzip', 'deflate', 'br']) t.strictSame(await outcome(`http://public.test:PORT/${name}`), [`${FILE}`], name)
  t.match(await outcome('http://public.test:PORT/bomb'), [/^request_too_large/])
  t.match(await outcome('http://public.test:PORT/cut'), [/^image_fetch_failed/])
})

t.test('links go through the proxy', async t => {
  t.strictSame(await outcome('http://public.test:PORT/', { HTTP_PROXY: PROXY }), [`${FILE}`, '127.0.0.1:PORT'], 'to the address checked')
  t.equal(hostHeaders.at(-1), `public.test:${port}`)
  for (const name of ['public.test', 'known-to-the-proxy.test']) {
    t.match(await outcome(`https://${name}:PORT/`, { HTTPS_PROXY: PROXY }), [/ERR_SSL/, `${name}:PORT`], 'by name, and then with TLS')
  }
  t.strictSame(await outcome('http://public.test:PORT/', { HTTP_PROXY: PROXY, NO_PROXY: '.test' }), [`${FILE}`])
  t.match(await outcome('https://public.test:PORT/', { https_proxy: `127.0.0.1:${proxyPort}` }), [/the proxy answered 407/])
})

t.test('private addresses are refused before the proxy hears of them', async t => {
  const variables = { HTTP_PROXY: PROXY, HTTPS_PROXY: PROXY }
  const refused = async (link, variables) => (await outcome(link, variables)).map(text => text.split(': ')[0])
  for (const host of ['[::1]', '[::ffff:127.0.0.2]', 'private.test', 'both.test', 'intranet', 'mock.internal']) {
    for (const scheme of ['http', 'https']) t.strictSame(await refused(`${scheme}://${host}:PORT/`, variables), ['image_address_refused'], host)
  }
  t.strictSame(await refused('http://public.test:PORT/inward', variables), ['image_address_refused', '127.0.0.1:PORT'], 'after a redirect')
  t.strictSame(await refused('http://private.test:PORT/', { ...variables, NO_PROXY: '*' }), ['image_address_refused'])
  t.strictSame(await refused('http://known-to-the-proxy.test:PORT/', variables), ['image_fetch_failed'], 'a plain link that cannot be checked')
})
