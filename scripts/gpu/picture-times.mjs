// The host's share of a first token: decoding and resizing the 1080p JPEG that `swimbird bench` sends. Prints JSON.
import { resizeRgb } from '../../dist/engine/index.js'
import { decode, readHeader } from '../../dist/image/decode.js'
import { syntheticImage } from '../../dist/workflows/bench/synthetic.js'

const ROUNDS = 21

async function medianMs (work) {
  const times = []
  for (let round = 0; round < ROUNDS; round++) {
    const started = performance.now()
    await work()
    times.push(performance.now() - started)
  }
  return times.sort((a, b) => a - b)[ROUNDS >> 1]
}

const url = await syntheticImage({ width: 1920, height: 1080 }, 'jpeg', 'host')
const image = { data: Buffer.from(url.split(',')[1], 'base64'), source: 'the photo' }
const read = async () => decode(image, await readHeader(image))
const decoded = await read()
console.log(JSON.stringify({
  'decoding 1080p (ms)': await medianMs(read),
  'resizing it to 1920×1088 (ms)': await medianMs(() => resizeRgb(decoded, 1920, 1088))
}))
