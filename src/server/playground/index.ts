import { createHash } from 'node:crypto'
import { readdir, readFile } from 'node:fs/promises'
import { extname } from 'node:path'
import type { FastifyInstance } from 'fastify'

const ASSETS = new URL('assets/', import.meta.url)
const DEMO = new URL('../../../models/demo/', import.meta.url)
/** The page's import map names these too. */
const PACKAGES = ['dompurify', 'eventsource-parser', 'katex', 'marked']

const MEDIA_TYPES: Record<string, string> = {
  '.css': 'text/css; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.json': 'application/json; charset=utf-8',
  '.png': 'image/png',
  '.svg': 'image/svg+xml',
  '.woff2': 'font/woff2'
}

/** Each file by its path under `/playground/`. */
async function listFiles (): Promise<Array<[string, URL]>> {
  const katex = import.meta.resolve('katex')
  const folders = { '': ASSETS, 'samples/': new URL('samples/', DEMO), 'packages/fonts/': new URL('fonts/', katex) }
  const files: Array<[string, URL]> = [
    ['samples.json', new URL('samples.json', DEMO)],
    ['packages/katex.css', new URL('katex.min.css', katex)],
    ...PACKAGES.map((name): [string, URL] => [`packages/${name}.js`, new URL(import.meta.resolve(name))])
  ]
  for (const [prefix, folder] of Object.entries(folders)) {
    for (const name of await readdir(folder)) files.push([prefix + name, new URL(name, folder)])
  }
  return files
}

function contentPolicy (page: string): string {
  const [, importMap = ''] = /<script type="importmap">(.*?)<\/script>/s.exec(page) ?? []
  return [
    "default-src 'none'",
    `script-src 'self' 'sha256-${createHash('sha256').update(importMap).digest('base64')}'`,
    "style-src 'self'",
    "font-src 'self'",
    "img-src 'self' data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    // The browser itself refuses to parse any string as markup, unless the sanitizer is reading it.
    "require-trusted-types-for 'script'",
    'trusted-types dompurify'
  ].join('; ')
}

/** The page at `/` and its files under `/playground/`. None holds a secret, so none needs the API key. */
export async function playground (app: FastifyInstance): Promise<void> {
  // Browsers hash the import map with its line ends as LF, whatever a checkout made of them.
  const page = (await readFile(new URL('index.html', ASSETS), 'utf8')).replaceAll('\r\n', '\n')
  const headers = {
    'content-security-policy': contentPolicy(page),
    'x-content-type-options': 'nosniff',
    'x-dns-prefetch-control': 'off',
    'cache-control': 'no-cache'
  }
  app.get('/', (_request, reply) => reply.headers(headers).type('text/html; charset=utf-8').send(page))
  for (const [path, file] of await listFiles()) {
    const type = MEDIA_TYPES[extname(path)]
    if (type === undefined) continue
    let body: Buffer | undefined
    app.get(`/playground/${path}`, async (_request, reply) => reply.headers(headers).type(type).send(body ??= await readFile(file)))
  }
}
