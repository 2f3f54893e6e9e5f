import assert from 'node:assert/strict'
import fc from 'fast-check'
import sharp from 'sharp'
import t from 'tap'
import { png16, wideGreyTiff, yCbCrTiff } from './pictures.ts'
import { fixture, inspect, meanDifference, read, readAll, source } from './reading.ts'

const COLOURS = [200, 60, 50, 70, 160, 80, 60, 90, 170, 128, 128, 128]
const raw = (bytes, width, height, channels = 3) => sharp(Buffer.from(bytes), { raw: { width, height, channels } })
const swatches = () => raw(COLOURS, 4, 1)

async function assertPixels (t, name, file, expected, tolerance = 0) {
  const { pixels } = await read(file)
  t.ok(
    pixels.length === expected.length &&
      expected.every((value, index) => Math.abs(value - pixels[index]) <= tolerance),
    name,
    { pixels: [...pixels] }
  )
}

t.test('every EXIF orientation is seen upright', async t => {
  // The stored pixels are 1 2 3 over 4 5 6.
  const upright = ['123456', '321654', '654321', '456123', '142536', '415263', '635241', '362514']
  for (const [index, order] of upright.entries()) {
    for (const format of ['png', 'webp', 'tiff']) {
      const stored = raw(
        [1, 2, 3, 4, 5, 6].flatMap(value => [value, value, value]),
        3,
        2
      ).withMetadata({ orientation: index + 1 })
      const { pixels, width } = await read(
        stored.toFormat(format, { lossless: true, compression: format === 'tiff' ? 'lzw' : undefined }).toBuffer()
      )
      t.strictSame(
        [pixels.filter((_, at) => at % 3 === 0).join(''), width],
        [order, index < 4 ? 3 : 2],
        `${format} ${index + 1}`
      )
    }
  }
})

t.test('a YCbCr TIFF that is not JPEG-compressed has its colours', async t => {
  const file = yCbCrTiff(Uint8Array.of(81, 99, 213, 128, 128, 128))
  await assertPixels(t, 'red and grey', file, [200, 30, 30, 128, 128, 128])
})

t.test('transparency is on white, whatever lies under it', async t => {
  const samples = [9, 99, 199, 0, 200, 60, 50, 255, 0, 0, 0, 128]
  const expected = [255, 255, 255, 200, 60, 50, 127, 127, 127]
  await assertPixels(t, 'PNG', raw(samples, 3, 1, 4).png().toBuffer(), expected)
  await assertPixels(
    t,
    'palette PNG',
    raw(samples.slice(0, 8), 2, 1, 4).png({ palette: true }).toBuffer(),
    expected.slice(0, 6)
  )
  await assertPixels(t, 'GIF', raw(samples.slice(0, 8), 2, 1, 4).gif().toBuffer(), expected.slice(0, 6))
  await assertPixels(t, 'WebP', raw(samples, 3, 1, 4).webp({ lossless: true }).toBuffer(), expected)
  await assertPixels(t, '16-bit PNG', png16({ width: 3, channels: 4, samples }), expected)
  await assertPixels(
    t,
    '16-bit grey PNG',
    png16({ width: 2, channels: 2, samples: [9, 0, 60, 255] }),
    [255, 255, 255, 60, 60, 60]
  )
})

t.test('any depth and colour model gives the colours that a viewer shows', async t => {
  const inP3 = await swatches().withIccProfile('p3').png().toBuffer()
  const p3Samples = [...(await sharp(inP3, { ignoreIcc: true }).raw().toBuffer())]
  t.ok(Math.abs(p3Samples[0] - COLOURS[0]) > 10, 'the profile matters for these colours')
  await assertPixels(t, 'Display P3', inP3, COLOURS, 2)
  await assertPixels(
    t,
    '16-bit Display P3',
    png16({ width: 4, channels: 3, samples: p3Samples, profile: (await sharp(inP3).metadata()).icc }),
    COLOURS,
    2
  )
  await assertPixels(t, '16-bit', png16({ width: 4, channels: 3, samples: COLOURS }), COLOURS)
  await assertPixels(
    t,
    '10-bit AVIF',
    swatches().avif({ bitdepth: 10, lossless: true, effort: 0 }).toBuffer(),
    COLOURS,
    1
  )
  await assertPixels(
    t,
    'float TIFF',
    swatches().toColourspace('scrgb').tiff({ compression: 'lzw' }).toBuffer(),
    COLOURS,
    1
  )
  // A press cannot print every colour. These are Pillow's through the same profile, by way of another sRGB profile.
  const printed = [196, 45, 35, 61, 148, 65, 46, 83, 136, 110, 110, 109]
  await assertPixels(
    t,
    'CMYK TIFF',
    swatches().withIccProfile('cmyk').toColourspace('cmyk').tiff({ compression: 'lzw' }).toBuffer(),
    printed,
    10
  )
  const greys = [0, 51, 255].flatMap(value => [value, value, value])
  await assertPixels(t, '16-bit grey', png16({ width: 3, channels: 1, samples: [0, 51, 255] }), greys)
  await assertPixels(t, 'float grey to 1', wideGreyTiff(Float32Array.of(0, 0.2, 1)), greys)
  await assertPixels(t, 'float grey to 255', wideGreyTiff(Float32Array.of(0, 51, 255)), greys)
  await assertPixels(t, 'integer grey to 65535', wideGreyTiff(Int32Array.of(0, 51 * 257, 65535)), greys)
})

const noise = () => raw(fc.sample(fc.nat(255), { seed: 1, numRuns: 32 * 32 * 3 }), 32, 32)

t.test('files as people save them show the same picture', async t => {
  const base = await read(fixture('base.png'))
  for (const [name, tolerance] of Object.entries({ 'lab.tif': 2, 'no-end-marker.jpg': 4 })) {
    const difference = meanDifference((await read(fixture(name))).pixels, base.pixels)
    t.ok(difference <= tolerance, name, { difference })
  }
})

t.test('a TIFF gives a picture for each page', async t => {
  const pages = await readAll(fixture('two-pages.tif'))
  t.equal(pages.length, 2)
  t.not(pages[0].digest, pages[1].digest)
  for (const [page, { pixels }] of pages.entries()) {
    t.equal(meanDifference(pixels, await sharp(fixture('two-pages.tif'), { page }).raw().toBuffer()), 0)
  }
  const pyramid = await noise().resize(64).tiff({ pyramid: true, tile: true, tileWidth: 16, tileHeight: 16, bigtiff: true }).toBuffer()
  t.ok((await sharp(pyramid).metadata()).pages > 1)
  t.equal((await readAll(pyramid)).length, 1, 'but none for its smaller copies')
})

t.test('a JPEG needs every pixel, and no end marker', async t => {
  for (const progressive of [false, true]) {
    const whole = await noise().resize(16).jpeg({ progressive, quality: 30 }).toBuffer()
    const { pixels } = await read(whole)
    t.strictSame((await read(whole.subarray(0, -2))).pixels, pixels)
    for (let length = whole.indexOf('ffda', 0, 'hex'); length < whole.length; length++) {
      await read(whole.subarray(0, length)).then(
        cut => assert.deepEqual(cut.pixels, pixels, `cut at ${length}`),
        error => assert.equal(error.code, 'invalid_image')
      )
    }
  }
  const jpeg = await noise().jpeg().toBuffer()
  await t.rejects(read(Buffer.concat([jpeg.subarray(0, -100), jpeg.subarray(-2)])), { message: /premature end/ })
  const padded = Buffer.concat([jpeg.subarray(0, -2), Buffer.alloc(40), jpeg.subarray(-2)])
  t.strictSame((await read(padded)).pixels, (await read(jpeg)).pixels, 'stray bytes are harmless')
})

t.test('what cannot be read is refused by name', async t => {
  const refusals = [
    [Buffer.alloc(0), /is empty/],
    [Buffer.from('Not a picture.'), /not in a supported format. The formats taken are JPEG, PNG/],
    [Buffer.from('<!DOCTYPE html><svg/>'), /is a web page/],
    [fixture('drawing.svg'), /is SVG, which is not supported/],
    [fixture('plain.jp2'), /is JPEG 2000/],
    [fixture('zstd.tif'), /TIFF with Zstandard compression/],
    [fixture('animated.avif'), /is an animated AVIF/],
    [fixture('two-pages.tif').subarray(0, 5200), /damaged/],
    [Buffer.from('\0\0\0\x18ftypheic\0\0\0\0mif1heic'), /damaged|HEIC/],
    [Buffer.from('\0\0\0\x18ftypisom\0\0\0\0'), /MP4 or MOV video, not a picture/],
    [(await noise().png().toBuffer()).subarray(0, 1000), /damaged, cut short/]
  ]
  for (const [file, message] of refusals) await t.rejects(read(file), { name: 'InputError', param: source, message }, `${message}`)
})

t.test('sizes are refused from the header', async t => {
  const declaring = (width, height) => inspect(png16({ width, height, channels: 1, samples: [0] }))
  await t.rejects(declaring(60_000, 60_000), {
    code: 'image_too_large',
    message: /60000×60000, above the limit of 134217728/
  })
  await t.rejects(declaring(1093, 5), { name: 'InputError', message: /1093×5.*aspect ratio/ })
  await t.resolves(declaring(1000, 5))
  await t.resolves(declaring(12_000, 9000))
})

t.test('fuzz: a damaged file is decoded at its declared size or refused as input', async t => {
  const files = await Promise.all(
    ['jpeg', 'png', 'webp', 'gif', 'tiff'].map(format => swatches().resize(16, 8).toFormat(format).toBuffer())
  )
  await t.resolves(
    fc.assert(
      fc.asyncProperty(fc.constantFrom(...files), fc.noBias(fc.nat()), fc.nat(255), async (file, at, byte) => {
        await read(Buffer.from(file).fill(byte, at % file.length, (at % file.length) + 1)).catch(error =>
          assert.equal(error.name, 'InputError', error)
        )
      }),
      { seed: 1, numRuns: 200 }
    )
  )
})
