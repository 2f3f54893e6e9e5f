import fc from 'fast-check'
import t from 'tap'
import { decodeInline, isInline } from '../../src/formats/common/data-url.ts'

const wrap = (text: string, newline: string) => text.replace(/.{76}/g, `$&${newline}`)

const WRITINGS: Record<string, (base64: string) => string> = {
  plain: text => text,
  unpadded: text => text.replaceAll('=', ''),
  'URL-safe': text => text.replaceAll('+', '-').replaceAll('/', '_'),
  wrapped: text => ` ${wrap(text, '\r\n')}\n`,
  'wrapped, with JSON escapes': text => wrap(text, '\\r\\n'),
  'percent-encoded': encodeURIComponent,
  'escaped by PHP': text => text.replaceAll('/', '\\/'),
  'escaped by .NET': text => text.replaceAll('+', '\\u002B'),
  'escaped by Gson': text => wrap(text, '\\n').replaceAll('=', '\\u003d')
}
const HEADERS = [
  'data:image/png;base64,',
  'data:;base64,',
  'DATA:text/plain;charset=utf-8;BASE64,',
  'data:image\\/png,',
  ' data:,',
  'data:image/png;base64,data:image/jpeg;base64,',
  ''
]

for (const [name, write] of Object.entries(WRITINGS)) {
  t.test(`base64 that is ${name} decodes the same wherever it is sliced`, async t => {
    const cases = [
      fc.uint8Array({ minLength: 24, maxLength: 400, size: 'max' }),
      fc.constantFrom(...HEADERS),
      fc.integer({ min: 8, max: 700 })
    ] as const
    await t.resolves(
      fc.assert(
        fc.asyncProperty(...cases, async (bytes, header, slice) => {
          const url = Buffer.from(header + write(Buffer.from(bytes).toString('base64')))
          return isInline(url) && (await decodeInline(url, slice)).equals(bytes)
        }),
        { seed: 1, numRuns: 150 }
      )
    )
  })
}

t.test('links and paths are not inline', async t => {
  for (const url of [
    'https://example.com/a.png',
    'file:///tmp/a',
    '/home/somebody/pictures/holiday/beach.png',
    'cat',
    ''
  ]) {
    t.notOk(isInline(Buffer.from(url)), url)
  }
})
