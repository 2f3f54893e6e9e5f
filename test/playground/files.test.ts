import Fastify from 'fastify'
import t from 'tap'
import { playground } from '../../src/server/playground/index.ts'

const app = await Fastify().register(playground)

t.test('the page and all that it loads come from this server, under a strict policy', async t => {
  const urls = new Set(['http://localhost/'])
  for (const url of urls) {
    const { statusCode, headers, body } = await app.inject(url)
    t.equal(statusCode, 200, url)
    t.match(headers['content-security-policy'], /^default-src 'none';/)
    t.notMatch(headers['content-security-policy'], /unsafe|\*|https?:/)
    if (/packages\/.*js$|woff2$/.test(url)) continue
    const links = /(?:href="(?!\$)|src="|from '(?=\.)|": "(?=\.)|url\((?=[^)]*woff2))([^"')]+)/g
    for (const [, link] of body.matchAll(links)) urls.add(new URL(link, url).href)
  }
  for (const path of ['map.js', 'packages/marked.js', 'packages/fonts/KaTeX_Main-Regular.woff2']) {
    t.ok(urls.has(`http://localhost/playground/${path}`), `links were followed to ${path}`)
  }
  t.same([...urls].filter(url => !url.startsWith('http://localhost/')), [])
})

t.test('nothing else is served', async t => {
  for (const path of ['index.ts', 'tsconfig.json', '..%2findex.ts', 'assets/main.js', 'packages/fonts/..%2f..%2fpackage.json']) {
    t.equal((await app.inject(`/playground/${path}`)).statusCode, 404, path)
  }
})
