// The formats that are decoded on workers: HEIC, BMP and PDF.
import assert from 'node:assert/strict'
import { join } from 'node:path'
import { deflateSync } from 'node:zlib'
import fc from 'fast-check'
import sharp from 'sharp'
import t from 'tap'
import { codedToSrgb } from '../../src/media/stills/colour.ts'
import { bmpOf, pdfOf } from './documents.ts'
import { fixture, inspect, meanDifference, needsFfmpeg, newReader, read, readAll, watchedAccount } from './reading.ts'

t.setTimeout(120_000)
const MIB = 2 ** 20
const base = await read(fixture('base.png'))
const pixelAt = ({ pixels, width }, x, y) => [...pixels.subarray(3 * (y * width + x), 3 * (y * width + x + 1))]
const ink = ({ pixels }) => pixels.filter(value => value < 128).length / pixels.length

async function readsHeics (t) {
  const unconverted = await sharp(fixture('base-p3.png'), { ignoreIcc: true }).raw().toBuffer()
  t.ok(meanDifference(unconverted, base.pixels) > 8, 'the profile matters for this picture')
  for (const name of ['photo', 'tiles-2', 'tiles-3', 'tiles-6', 'tiles-8', 'coded-p3']) {
    const { width, pixels } = await read(fixture(`${name}.heic`))
    const difference = meanDifference(pixels, base.pixels)
    t.ok(width === base.width && difference < 4, name, { difference })
  }
  const cropped = await sharp(fixture('base.png')).extract({ left: 0, top: 0, width: 159, height: 95 }).raw().toBuffer()
  t.ok(meanDifference((await read(fixture('odd.heic'))).pixels, cropped) < 4, 'cropped to odd sides')
  const whitened = Buffer.from(base.pixels).fill(255, base.bytes / 2)
  t.ok(meanDifference((await read(fixture('half-clear.heic'))).pixels, whitened) < 4, 'on white')
  await t.rejects(read(fixture('tiles-6.heic').subarray(0, -300)), { name: 'InputError', message: /damaged, cut short/ })
}

async function withoutFfmpeg (work) {
  const { PATH } = process.env
  process.env.PATH = join(import.meta.dirname, 'absent')
  return await work().finally(() => { process.env.PATH = PATH })
}

t.test('a HEIC is upright and in the right colours, without ffmpeg', t => withoutFfmpeg(() => readsHeics(t)))

t.test('and with it', needsFfmpeg, async t => {
  await readsHeics(t)
  for (const name of ['photo', 'odd', 'tiles-2', 'tiles-3', 'tiles-6', 'tiles-8']) {
    const pixels = async () => (await read(fixture(`${name}.heic`))).pixels
    const difference = meanDifference(await pixels(), await withoutFfmpeg(pixels))
    t.ok(difference > 0 && difference < 2, `${name} is decoded by ffmpeg, to much the same`, { difference })
  }
})

t.test("HDR's reference white is white, and its grey is grey", async t => {
  // BT.2408's signal levels. Its grey card is 26 of 203 cd/m² in PQ, and 18% of the scene's white in HLG.
  for (const [transfer, white, grey, expected] of [[16, 0.58, 0.38, 100], [18, 0.75, 0.38, 118]]) {
    const pixels = Uint8Array.from([white, white, white, grey, grey, grey], level => Math.round(255 * level))
    codedToSrgb(pixels, 9, transfer)
    t.ok(pixels[0] >= 253 && Math.abs(pixels[3] - expected) <= 2, `${transfer}`, { pixels })
  }
})

t.test('a BMP has the colours that a viewer shows', async t => {
  t.equal(meanDifference((await read(fixture('plain.bmp'))).pixels, base.pixels), 0)
  const masks = [0xff0000, 0xff00, 0xff, 0xff000000]
  const cases = {
    'top down': [{ width: 1, height: -2, bits: 24, bytes: [3, 2, 1, 0, 6, 5, 4, 0] }, [1, 2, 3, 4, 5, 6]],
    'a long header without masks': [{ width: 1, bits: 32, headerBytes: 124, bytes: [3, 2, 1, 0] }, [1, 2, 3]],
    transparency: [{ width: 2, bits: 32, compression: 3, headerBytes: 124, extra: masks, bytes: [3, 2, 1, 255, 9, 9, 9, 0] }, [1, 2, 3, 255, 255, 255]],
    'unused alpha': [{ width: 1, bits: 32, compression: 3, headerBytes: 124, extra: masks, bytes: [3, 2, 1, 0] }, [1, 2, 3]],
    '16 bits': [{ width: 2, bits: 16, compression: 3, extra: [0xf800, 0x7e0, 0x1f], bytes: [255, 255, 0, 0xf8] }, [255, 255, 255, 255, 0, 0]],
    'run lengths': [{ width: 2, bits: 8, compression: 1, colours: 2, extra: [0, 0x010203], bytes: [2, 1, 0, 1] }, [1, 2, 3, 1, 2, 3]]
  }
  for (const [name, [bmp, expected]] of Object.entries(cases)) t.strictSame([...(await read(bmpOf(bmp))).pixels], expected, name)
})

t.test('a PDF gives a picture for each page, measured at 150 dpi', async t => {
  const redLeft = '1 0 0 rg 0 0 72 72 re f'
  const file = pdfOf([{ content: redLeft }, { content: redLeft, more: '/Rotate 90' }, { content: 'BT /F 40 Tf 10 20 Td (Text) Tj ET' }])
  const pages = await readAll({ type: 'file', data: file })
  t.strictSame(pages.map(({ width, height }) => [width, height]), [[300, 150], [150, 300], [300, 150]])
  t.strictSame([pixelAt(pages[0], 140, 70), pixelAt(pages[0], 160, 70)], [[255, 0, 0], [255, 255, 255]])
  t.strictSame([pixelAt(pages[1], 70, 140), pixelAt(pages[1], 70, 160)], [[255, 0, 0], [255, 255, 255]])
  t.ok(ink(pages[2]) > 0.03)
  t.ok(ink(await read(pdfOf([{ content: 'BT /F 60 Tf 10 20 Td (abc) Tj ET' }], 'Symbol'))) > 0.03, 'Greek from the symbol font')
  t.equal(meanDifference((await read(fixture('no-copying.pdf'))).pixels, pages[2].pixels), 0, 'encrypted with no password')
  t.ok(ink(await read(fixture('form.pdf'))) > 0.03, 'what was typed into a form shows')
  t.strictSame((await read(Buffer.concat([Buffer.from('\ufeff\r\n'), file]))).pixels, pages[0].pixels, 'after stray bytes')

  const reader = newReader({ tokenSide: 32, maxPixels: 2 ** 22 })
  const [{ pictures }] = await inspect(pdfOf([{ size: [612, 792] }, { size: [14400, 14400] }]), {}, reader)
  t.strictSame(pictures.map(({ width, height }) => [width, height]), [[1280, 1664], [2048, 2048]], 'a letter and a poster')
})

t.test('a file that cannot be read whole is refused with the cause', async t => {
  const refusals = [
    [fixture('password.pdf'), /encrypted PDF that needs a password/],
    [fixture('font-left-out.pdf'), /does not embed the font for "文" on page 1/],
    [pdfOf([{ content: 'BT /F 9 Tf (kava) Tj ET' }], 'Arial/Encoding<</Differences[97/ccaron]>>'), /font for "č"/],
    [pdfOf([{}, {}]).subarray(0, 200), /PDF that is damaged or cut short/],
    [Buffer.from(pdfOf([{}]).toString('latin1').replace('Count 1', 'Count 2')), /page 2 is damaged or missing/],
    [pdfOf(Array(1001).fill({})), /has 1001 pages, above the limit of 1000/],
    [fixture('plain.bmp').subarray(0, -300), /damaged, cut short/],
    [bmpOf({ width: 60_000, height: 60_000, bits: 24, bytes: [0] }), /above the limit of 134217728 pixels/]
  ]
  for (const [file, message] of refusals) await t.rejects(readAll(file), { name: 'InputError', message }, `${message}`)
})

/** A page whose content unpacks to this many bytes. */
const bloated = bytes => {
  const file = pdfOf([{ content: deflateSync(Buffer.alloc(bytes, ' ').fill('0 0 144 72 re f', 0, 15), { level: 1 }).toString('latin1') }])
  return Buffer.from(file.toString('latin1').replace('<</Length', '<</Filter/FlateDecode/Length'), 'latin1')
}

t.test('a page that outgrows its memory is drawn again with more, and never in part', async t => {
  const account = watchedAccount()
  t.equal(ink(await read(bloated(70 * MIB), { account })), 1)
  t.ok(account.loans[1] < 128 * MIB && account.loans[2] > 256 * MIB, '', account)
  t.equal(account.owed, 0)
})

t.test('drawing stops when the client leaves, and the next file is read', async t => {
  const [account, leaving] = [watchedAccount(), new AbortController()]
  const slow = pdfOf([{ size: [2000, 2000], content: '0 0 m 2000 9 l 0 2000 l f\n'.repeat(100_000) }])
  const borrow = async bytes => {
    if (account.loans.length === 1) setTimeout(() => leaving.abort(new Error('gone')), 200)
    return await account.borrow(bytes)
  }
  await t.rejects(read(slow, { account: { borrow }, signal: leaving.signal }), { message: 'gone' })
  t.equal(account.owed, 0)
  t.equal((await read(pdfOf([{}]))).width, 300)
})

t.test('fuzz: a damaged file is decoded at its declared size or refused as input', async t => {
  const files = [fixture('tiles-6.heic'), fixture('form.pdf'), bmpOf({ width: 1, height: 2, bits: 24, bytes: Array(8).fill(9) })]
  const property = fc.asyncProperty(fc.constantFrom(...files), fc.noBias(fc.nat()), fc.nat(255), async (file, at, byte) => {
    await read(Buffer.from(file).fill(byte, at % file.length, (at % file.length) + 1), { maxPixels: 1e5 })
      .catch(error => assert.equal(error.name, 'InputError', error))
  })
  await t.resolves(fc.assert(property, { seed: 1, numRuns: 24 }))
})
