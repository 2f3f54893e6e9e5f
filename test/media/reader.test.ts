import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { setImmediate as tick } from 'node:timers/promises'
import fc from 'fast-check'
import sharp from 'sharp'
import t from 'tap'
import { Job } from '../../src/media/job.ts'
import { loadPreviews } from '../../src/media/reader.ts'
import { resize } from '../../src/media/resize.ts'
import { targetSize } from '../../src/media/sizing.ts'
import { explainFailure } from '../../src/media/stills/sharp-formats.ts'
import { KIT } from '../checkpoint/copies.ts'
import { png16 } from './pictures.ts'
import { fixture, inspect, meanDifference, newReader, read, source, watchedAccount } from './reading.ts'

const MIB = 2 ** 20
const rule = { tokenSide: 32, minPixels: 4096, maxPixels: 1048576 }
const plain = (width, height) => sharp({ create: { width, height, channels: 3, background: '#c83c32' } })

t.test("sizes and bytes equal Pillow's", async t => {
  for (const [name, expected] of Object.entries(JSON.parse(readFileSync(join(KIT, 'resized.json'), 'utf8')))) {
    const { width, height, pixels } = await read(readFileSync(join(KIT, name)), {}, newReader(rule))
    t.strictSame({ width, height, sha256: createHash('sha256').update(pixels).digest('hex') }, expected, name)
  }
})

t.test('a flat picture stays flat at any size', async t => {
  const flat = (width, height) => Buffer.alloc(3 * width * height, Buffer.of(3, 130, 255))
  for (const [width, height] of [[1, 1], [900, 32], [32, 700], [1216, 992], [3200, 2800]]) {
    t.ok(flat(width, height).equals(await resize({ pixels: flat(900, 700), width: 900, height: 700 }, { width, height }, new Job())))
  }
})

t.test('target sizes', async t => {
  const sized = (width, height, bounds = {}) =>
    Object.values(targetSize({ width, height }, { ...rule, ...bounds })).join('×')
  t.equal(sized(80, 112), '64×128', 'halves go to even')
  t.equal(sized(1, 1), '64×64')
  t.equal(sized(305, 30), '320×32')
  t.equal(sized(305, 10), '320×32', 'a thin side counts as 32 before the area is judged')
  t.equal(sized(7680, 4320), '1344×768')
  t.equal(sized(6400, 32, { maxPixels: 4096 }), '896×32', 'no side shrinks to nothing')
})

t.test("a part's bounds win over the request's, and the ceiling over both", async t => {
  const tokens = async (part, request, ceiling?) =>
    (await read({ type: 'image', data: fixture('base.png'), ...part }, request, newReader({ ...rule, ceiling }))).tokens
  t.equal(await tokens({}, {}), 15)
  t.equal(await tokens({}, { maxPixels: 2048 }), 1)
  t.equal(await tokens({ maxPixels: 4096 }, { minPixels: 65536 }), 2)
  t.equal(await tokens({ minPixels: 61440 }, { maxPixels: 2048 }), 60)
  t.equal(await tokens({ minPixels: 61440 }, {}, 8192), 6)
  const side = fc.integer({ min: 1, max: 9000 })
  const pixels = fc.integer({ min: 1024, max: 2 ** 24 })
  fc.assert(fc.property(side, side, pixels, pixels, (width, height, minPixels, ceiling) => {
    const size = targetSize({ width, height }, { tokenSide: 32, minPixels, maxPixels: 2 ** 24, ceiling })
    assert.ok(size.width * size.height <= ceiling)
  }), { seed: 1, numRuns: 2000 })
})

t.test('pixels are kept by scope and size, and twins are decoded once', async t => {
  const [reader, account] = [newReader(rule), watchedAccount()]
  const load = async (request = {}) => (await read(fixture('base.png'), { account, ...request }, reader)).pixels
  const [first, twin] = await Promise.all([load(), load()])
  t.ok(twin === first && (await load()) === first)
  t.equal(account.loans.length, 1)
  t.ok((await load({ cacheScope: 'another key' })) !== first)
  t.equal((await load({ maxPixels: 1024 })).length, 32 * 32 * 3)
})

t.test('working memory is borrowed by format, and given back', async t => {
  const loan = async file => {
    const account = watchedAccount()
    await read(file, { account }).catch(() => {})
    t.equal(account.owed, 0)
    return account.loans[0]
  }
  const pixels = 1024 * 1024
  const jpeg = await plain(1024, 1024).jpeg().toBuffer()
  t.ok(await loan(jpeg) < 8 * pixels)
  t.ok(await loan(jpeg.subarray(0, 2000)) > 3 * pixels)
  t.ok(await loan(plain(1024, 1024).avif({ effort: 0 }).toBuffer()) > 18 * pixels)
})

t.test('a very large picture is decoded in a process, which ends when its client leaves', async t => {
  const file = await plain(5000, 4400).webp({ lossless: true, effort: 0 }).toBuffer()
  const account = watchedAccount()
  const { pixels } = await read(file, { account, maxPixels: 1 })
  t.ok(account.loans[0] > 256 * MIB)
  t.strictSame([...pixels], [200, 60, 50])
  const leaving = new AbortController()
  const borrow = async bytes => {
    setImmediate(() => leaving.abort(new Error('gone')))
    return await account.borrow(bytes)
  }
  await t.rejects(read(file, { account: { borrow }, signal: leaving.signal }), { message: 'gone' })
  t.equal(account.owed, 0)
  await tick().then(tick)
  t.notOk(process.getActiveResourcesInfo().includes('ProcessWrap'))
})

t.test('short work goes past any amount of long work', async t => {
  let release
  const held = new Promise(resolve => { release = resolve })
  const long = Array.from({ length: 8 }, () => new Job().onThread(400 * MIB, () => held))
  t.equal((await read(fixture('base.png'), {}, newReader({ ...rule, minPixels: 65536 }))).width, 352)
  release()
  await Promise.all(long)
})

t.test('a lack of memory is not blamed on the file', async t => {
  const failure = (message, bytes?) => () => explainFailure({ source }, new Error(message), new Job(), bytes)
  t.throws(failure('vips_tracked: out of memory --- size == 384MB'), { name: 'UnavailableError', code: 'out_of_memory' })
  t.throws(failure('webp2vips: unable to read pixels', 2 ** 50), { name: 'UnavailableError' })
  t.throws(() => explainFailure({ source }, Object.assign(new Error('spawn'), { code: 'EMFILE' }), new Job()), { code: 'no_resources' })
  t.throws(failure('webp2vips: unable to read pixels', MIB), { name: 'InputError', message: /damaged/ })
})

t.test('a request has a limit on pictures', async t => {
  const data = png16({ width: 1, channels: 1, samples: [0] })
  const parts = Array.from({ length: 4097 }, (_, index) => ({ type: 'image', data, source: `part ${index}` }))
  await t.rejects(newReader().inspect(parts), { code: 'too_many_pages', param: 'part 4096' })
})

t.test('a preview shows what the model sees', async t => {
  const [preview] = await loadPreviews(await inspect(fixture('base.png')))
  t.ok(meanDifference((await read(preview)).pixels, (await read(fixture('base.png'))).pixels) < 6)
  const [shrunk] = await loadPreviews(await inspect(fixture('base.png'), { minPixels: 2e6 }))
  t.equal((await sharp(shrunk).metadata()).width, 1024)
})
