import { setImmediate } from 'node:timers/promises'
import fc from 'fast-check'
import t from 'tap'
import { Budget } from '../../src/memory/budget.ts'
import { Admission } from '../../src/server/admission.ts'
import { Attachments } from '../../src/server/attachments.ts'
import { parseBody } from '../../src/server/json-body.ts'
import { JSON_LIMITS } from '../../src/server/json-outline.ts'
import { DEFAULT_SETTINGS, MIB } from '../../src/server/settings.ts'

const picture = Buffer.from(Array.from({ length: 3000 }, (_, i) => i * i))
const url = `data:image/png;base64,${picture.toString('base64')}`

function sender (limits = {}) {
  const ticket = new Admission({ ...DEFAULT_SETTINGS, ...limits }, new Budget(1024 * MIB, Infinity)).admit(0)
  return { ticket, exchange: { attachments: new Attachments() } }
}
const parseText = (text, from = sender()) => parseBody(Buffer.from(text), 'It', from)
const parse = (value, from = sender()) => parseText(JSON.stringify(value), from)
const withParts = (content, fields = {}) => ({ messages: [{ content }], ...fields })

t.test('lifting files out of JSON changes nothing else', async t => {
  const text = fc.constantFrom(url, `"url":"${url}"`, `${url}"`, `${url}\\`, '{[,', 'url"', '\\', 'é🐦', `http://example.com/${'a'.repeat(3000)}`)
  const key = fc.constantFrom('url', 'image_url', 'video', 'text', 'url"', 'url\\')
  const { value } = fc.letrec(tie => ({
    value: fc.oneof(
      { maxDepth: 3 },
      text,
      fc.array(tie('value'), { maxLength: 3 }),
      fc.dictionary(key, tie('value'), { noNullPrototype: true })
    )
  }))
  let lifted = 0
  await fc.assert(
    fc.asyncProperty(value, value, fc.constantFrom(0, 2), async (content, tools, indent) => {
      const original = withParts(content, { tools })
      const from = sender()
      const parsed = await parseText(JSON.stringify(original, null, indent), from)
      const files = []
      const messages = JSON.stringify(parsed.messages, (_key, item) => {
        if (typeof item !== 'string' || !item.startsWith('cid:')) return item
        files.push(from.exchange.attachments.take(item))
        return url
      })
      lifted += files.length
      return messages === JSON.stringify(original.messages) && JSON.stringify(parsed.tools) === JSON.stringify(tools) &&
        (await Promise.all(files)).every(bytes => bytes.equals(picture))
    }),
    { seed: 2, numRuns: 1000 }
  )
  t.ok(lifted > 20, `and ${lifted} files were lifted`)
})

t.test('any text parses as JSON.parse has it, or is refused as invalid', async t => {
  const scraps = fc.array(fc.constantFrom(...'{}[],:"\\ 1a', '"a"', '"a":'), { maxLength: 12 }).map(list => list.join(''))
  await fc.assert(fc.asyncProperty(fc.oneof(scraps, fc.json()), async text => {
    const expected = await Promise.resolve(text).then(JSON.parse).then(JSON.stringify, () => 'invalid_json')
    return expected === await parseText(text).then(JSON.stringify, error => error.code)
  }), { seed: 3, numRuns: 1000 })
  t.pass()
})

t.test("a tool's input stays text, and a document's text can be had back", async t => {
  const words = 'plain words and more of them é\n'.repeat(200)
  const from = sender({ maxTextBytes: 12_000 })
  const source = { source: { type: 'text', data: words } }
  const { messages: [{ content }] } = await parse(withParts([{ input: { image_url: url } }, source, source]), from)
  t.equal(content[0].input.image_url, url)
  t.match(content[1].source.data, /^cid:/)
  t.equal(from.exchange.attachments.text(content[1].source.data), words)
  t.throws(() => from.exchange.attachments.text(content[2].source.data), { status: 413 }, 'within the text limit')
})

t.test('the text limit counts everything but files', async t => {
  const limited = value => parse(value, sender({ maxTextBytes: 1000 }))
  await t.resolves(limited(withParts(Array(10).fill({ image_url: { url } }))))
  await t.rejects(limited(withParts(Array(200).fill({ image_url: { url } }))), { status: 413 })
  await t.rejects(limited(withParts([{ image_url: url, text: url }])), { status: 413 })
  await t.rejects(limited({ text: '"'.repeat(1000) }), { status: 413 })
})

t.test('each limit admits its value, and names the field that passes it', async t => {
  const list = (item, count) => `{"a":1,"field":[${Array(count).fill(item)}]}`
  const bodies = {
    depth: count => `{"a":1,"field":${'['.repeat(count - 1)}${']'.repeat(count - 1)}}`,
    fields: count => `{"a":1,"field":{${Array.from({ length: count }, (_, i) => `"${i}":1`)}}}`,
    items: count => list('{}', count - 4),
    values: count => list('1', count - 1)
  }
  for (const [name, limit] of Object.entries(JSON_LIMITS)) {
    await t.resolves(parseText(bodies[name](limit)), name)
    await t.rejects(parseText(bodies[name](limit + 1)), { status: 400, code: 'json_too_complex', param: 'field' }, name)
  }
})

t.test('a body is charged for its parsed form', async t => {
  const from = sender()
  const before = from.ticket.size
  await parse(Array(60_000).fill({}), from)
  t.ok(from.ticket.size - before > 60_000 * 64, 'an empty object takes 3 bytes to send, and 64 to hold')
})

t.test('large bodies take turns, and smaller ones pass them', async t => {
  let turn = 0
  const ends = []
  const start = length => parse({ text: 'a'.repeat(length) }).then(() => ends.push({ length, turn }))
  const all = [...Array(8).fill(2 * MIB), 50_000, 100].map(start)
  for (; ends.length < all.length; turn++) await setImmediate()
  t.same(ends.slice(0, 2).map(end => end.length), [100, 50_000])
  t.equal(ends[0].turn, 0)
  t.equal(new Set(ends.map(end => end.turn)).size, all.length)
})
