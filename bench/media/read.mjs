// Reads files as a request does, from their bytes to the engine's pixels, with Qwen3-VL's settings and no cache.
// Takes one path a line on standard input, and answers each with a line of JSON.
import { readFile } from 'node:fs/promises'
import { monitorEventLoopDelay } from 'node:perf_hooks'
import { createInterface } from 'node:readline'
import { MediaReader } from '../../dist/media/reader.js'
import { formatOf, isVideo } from '../../dist/media/signatures.js'

const reader = new MediaReader({
  tokenSide: 32,
  minPixels: 65536,
  maxPixels: 16777216,
  video: { minPixels: 4096, maxPixels: 25165824, fps: 2, minFrames: 4, maxFrames: 768 }
})

let round = 0
for await (const source of createInterface({ input: process.stdin })) {
  const data = await readFile(source)
  const delay = monitorEventLoopDelay({ resolution: 5 })
  delay.enable()
  const started = performance.now()
  const [media] = await reader.inspect([{ type: isVideo(formatOf(data)) ? 'video' : 'file', data, source }], { cacheScope: `${round++}` })
  let bytes = 0
  // The pixels are dropped as they come, so that the process's memory is what decoding takes.
  await media.decode((_, pixels) => { bytes += pixels.length })
  console.log(JSON.stringify({ seconds: (performance.now() - started) / 1000, bytes, longestTurn: delay.max / 1e9 }))
  delay.disable()
}
