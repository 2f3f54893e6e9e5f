import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { mkdirSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import sharp from 'sharp'
import t from 'tap'
import { sampleFrames, timeOfPair } from '../../src/media/video/sampling.ts'
import { fixture, inspect, meanDifference, needsFfmpeg, newReader, read, readAll, VIDEO, watchedAccount } from './reading.ts'

t.setTimeout(180_000)
const folder = t.testdir()
const [WIDTH, HEIGHT] = [64, 32]

function ffmpeg (name, args, input?) {
  execFileSync('ffmpeg', ['-v', 'error', '-y', ...args.split(' '), name], { cwd: folder, input })
  return { type: 'video', data: readFileSync(join(folder, name)) }
}

/** Frame n is the grey 8n. */
function numbered (name, count, rate, args = '') {
  const frames = Buffer.concat(Array.from({ length: count }, (_, frame) => Buffer.alloc(3 * WIDTH * HEIGHT, 8 * frame)))
  return ffmpeg(name, `-f rawvideo -pix_fmt rgb24 -s ${WIDTH}x${HEIGHT} -r ${rate} -i - -pix_fmt yuv420p -crf 4 ${args}`.trim(), frames)
}

/** Each pair's frame numbers and time. */
async function seen (part, request?, reader?) {
  const pairs = await readAll(part, request, reader)
  return pairs.map(({ pixels, time }) => `${Math.round(pixels[0] / 8)} ${Math.round(pixels.at(-1) / 8)} ${time.text}`)
}

t.test('frames are sampled evenly, in every container', needsFfmpeg, async t => {
  const expected = ['0 7 <0.3 seconds>', '14 21 <1.8 seconds>', '28 28 <2.8 seconds>']
  for (const [name, args] of [['a.mp4'], ['a.mov', '-c:v libx265 -x265-params log-level=none'], ['a.webm'], ['late.mp4', '-output_ts_offset 7'],
    ['fragments.mp4', '-g 8 -movflags frag_keyframe+empty_moov'], ['live.webm', '-c:v libvpx -live 1']]) {
    t.strictSame(await seen(numbered(name, 29, 10, args)), expected, name)
  }
  t.strictSame(await seen(ffmpeg('trimmed.mp4', '-ss 2.5 -i a.mp4 -c copy')), ['25 26 <0.1 seconds>', '27 28 <0.2 seconds>'])
  t.strictSame(await seen(numbered('one.mp4', 1, 10)), ['0 0 <0.0 seconds>'])
  t.equal((await seen(numbered('a.mp4', 29, 10), { fps: 120 })).length, 15)
})

t.test('a long pause keeps its length', needsFfmpeg, async t => {
  // Ten frames in the first second, and ten in the seventh.
  for (const name of ['paused.mp4', 'paused.webm']) {
    const paused = numbered(name, 20, 10, '-vf setpts=N+50*gte(N\\,10) -fps_mode passthrough -bf 0')
    t.strictSame(await seen(paused, { fps: 1.2 }), ['0 9 <0.5 seconds>', '9 9 <2.5 seconds>', '9 9 <4.4 seconds>', '9 19 <6.4 seconds>'], name)
  }
})

t.test('a video is upright and in the right colours, however the phone was held', needsFfmpeg, async t => {
  const { data } = ffmpeg('still.mp4', '-i - -vf scale=out_color_matrix=bt709 -colorspace bt709 -pix_fmt yuv444p -crf 1', fixture('base.png'))
  const base = () => sharp(fixture('base.png'))
  const turns = [
    [[1, 0, 0, 1], base()], [[0, 1, -1, 0], base().rotate(90)], [[-1, 0, 0, -1], base().rotate(180)], [[0, -1, 1, 0], base().rotate(270)],
    [[-1, 0, 0, 1], base().flop()], [[0, 1, 1, 0], sharp(await base().rotate(90).toBuffer()).flop()]
  ]
  for (const [matrix, upright] of turns) {
    const turned = Buffer.from(data)
    for (const [index, at] of [0, 4, 12, 16].entries()) turned.writeInt32BE(matrix[index] << 16, data.indexOf('tkhd') + 44 + at)
    const { pixels, width } = await read({ type: 'video', data: turned })
    const expected = await upright.raw().toBuffer({ resolveWithObject: true })
    const difference = meanDifference(pixels.subarray(pixels.length / 2), expected.data)
    t.ok(width === expected.info.width && difference < 1.5, `${matrix}`, { difference })
  }
})

t.test('only frames that are not cached are decoded', needsFfmpeg, async t => {
  const [video, account, reader] = [numbered('a.mp4', 29, 10), watchedAccount(), newReader()]
  const first = await seen(video, { account }, reader)
  t.strictSame([await seen(video, { account }, reader), account.loans.length, account.owed], [first, 2, 0])
  t.strictSame(await seen(video, { fps: 1.1 }, newReader({ video: { ...VIDEO, minFrames: 3 } })), ['0 14 <0.7 seconds>', '28 28 <2.8 seconds>'])
})

t.test('a file that cannot be read whole is refused with the cause, and nothing is left behind', needsFfmpeg, async t => {
  mkdirSync(process.env.TMPDIR = join(folder, 'temporary'))
  t.teardown(() => delete process.env.TMPDIR)
  const busy = name => ffmpeg(name, '-f lavfi -i testsrc2=160x96:10:d=3 -pix_fmt yuv420p -movflags faststart').data
  const [mp4, key] = [busy('busy.mp4'), '00112233445566778899aabbccddeeff']
  const refusals = [
    [numbered('a.mp4', 29, 10).data.subarray(0, -900), /cut short/],
    [mp4.subarray(0, -3000), /damaged or cut short/],
    [busy('busy.webm').subarray(0, -3000), /damaged or cut short/],
    [Buffer.from(mp4).fill(0x55, mp4.length >> 1, (mp4.length >> 1) + 2000), /damaged or cut short/],
    [ffmpeg('locked.mp4', `-i a.mp4 -c copy -encryption_scheme cenc-aes-ctr -encryption_key ${key} -encryption_kid ${key}`).data, /is encrypted/],
    [ffmpeg('sound.mp4', '-f lavfi -i sine=d=0.1').data, /has no picture track/],
    [numbered('long.mp4', 3, 0.0005).data, /above the limit of 3600 s/],
    [Buffer.from(`#EXTM3U\n#EXTINF:1,\n${join(folder, 'a.mp4')}\n`), /is a playlist. The formats taken are MP4, MOV and WebM/],
    [fixture('base.png'), /is PNG/]
  ]
  for (const [data, message] of refusals) await t.rejects(readAll({ type: 'video', data }), { name: 'InputError', message }, `${message}`)
  t.strictSame(readdirSync(process.env.TMPDIR), [])
  process.env.TMPDIR = join(folder, 'absent')
  await t.rejects(readAll({ type: 'video', data: mp4 }), { name: 'UnavailableError', message: /Set TMPDIR/ })
})

t.test('ffmpeg ends when the client leaves', needsFfmpeg, async t => {
  const [account, leaving] = [watchedAccount(), new AbortController()]
  const [media] = await inspect(numbered('a.mp4', 29, 10), { fps: 10, account, signal: leaving.signal })
  let pairs = 0
  await t.rejects(media.decode(() => { pairs++; leaving.abort(new Error('gone')) }), { message: 'gone' })
  t.strictSame([pairs, account.owed], [1, 0])
})

t.test('without ffmpeg, the message says what to install', async t => {
  const { PATH } = process.env
  process.env.PATH = join(folder, 'absent')
  t.teardown(() => { process.env.PATH = PATH })
  const video = { type: 'video', data: Buffer.from('\0\0\0\x10ftypisom\0\0\0\0') }
  await t.rejects(inspect(video), { code: 'video_unsupported', message: /apt install ffmpeg/ })
})

t.test("the caller's frames are paired, and timed by fps", async t => {
  const grey = (frame, width = 4) => sharp(Buffer.alloc(6 * width, 8 * frame), { raw: { width, height: 2, channels: 3 } }).png().toBuffer()
  const frames = await Promise.all([1, 2, 3].map(frame => grey(frame)))
  t.strictSame(await seen({ type: 'frames', frames }), ['1 2 <0.2 seconds>', '3 3 <1.0 seconds>'])
  t.strictSame(await seen({ type: 'frames', frames }, { fps: 0.5 }), ['1 2 <1.0 seconds>', '3 3 <4.0 seconds>'])
  await t.rejects(inspect({ type: 'frames', frames: [] }), { message: /1 to 768 frames, not 0/ })
  await t.rejects(inspect({ type: 'frames', frames: [...frames, await grey(4, 6)] }), { message: /frame 1 is 4×2 and frame 4 is 6×2/ })
})

t.test("a request's bounds are for the whole video, and a part's and the ceiling for each frame", async t => {
  const frames = Array(4).fill(fixture('base.png'))
  const tokens = async (part, request, ceiling?) =>
    (await inspect({ type: 'frames', frames, ...part }, request, newReader({ tokenSide: 32, ceiling })))[0].pictures[0].tokens
  t.strictSame(
    [await tokens({}, {}), await tokens({}, { maxPixels: 4 * 8192 }), await tokens({ maxPixels: 8192 }, {}), await tokens({}, {}, 8192)],
    [15, 6, 6, 6]
  )
  t.equal(await tokens({ minPixels: 61440 }, {}), 60)
})

t.test('property: a sample is never timed more than half a second from when its frame is shown', async () => {
  const gaps = fc.array(fc.oneof({ arbitrary: fc.integer({ min: 30, max: 36 }), weight: 20 }, fc.integer({ min: 1, max: 9000 })), { minLength: 1, maxLength: 300 })
  fc.assert(fc.property(gaps, gaps => {
    let end = 0
    const ticks = Float64Array.from(gaps, gap => (end += gap) - gap)
    const samples = sampleFrames({ ticks, secondsPerTick: 0.001, seconds: end / 1000, statedFps: 1000 * gaps.length / end }, VIDEO)
    assert.equal(samples.at(-1).frame, gaps.length - 1)
    for (const { frame, seconds } of samples) assert.ok(seconds > ticks[frame] / 1000 - 0.51 && seconds < (ticks[frame] + gaps[frame]) / 1000 + 0.51)
  }), { seed: 1, numRuns: 300 })
  assert.deepEqual([0.25, 0.75, 0.35, 2.25].map(seconds => timeOfPair([{ seconds }, { seconds }]).text.slice(1, 4)), ['0.2', '0.8', '0.3', '2.2'])
})
