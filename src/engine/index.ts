import { addon, type NativeOptions } from './addon.ts'
import { type CheckReport, type Dimensions, warmUp } from './check.ts'
import { availableMemory, usableCores } from './host.ts'
import { NativeEngine } from './native-engine.ts'
import type { Device, DeviceInfo, Engine, EngineOptions, ModelSpec, RgbImage } from './types.ts'

const PIXELS_PER_BAND = 500_000
/** libuv's pool has four threads, and decoding and tokenizing need it too. */
const MOST_BANDS = Math.min(3, usableCores())

function withDefaults (options: EngineOptions): NativeOptions {
  return {
    ...options,
    device: options.device ?? 'auto',
    threads: options.threads ?? usableCores(),
    hostBytes: availableMemory()
  }
}

export async function loadEngine (spec: ModelSpec, options: EngineOptions = {}): Promise<Engine> {
  const engine = await NativeEngine.load(spec, withDefaults(options))
  if (engine.info.device !== 'cuda') return engine
  await warmUp(engine, spec).catch(async error => {
    await engine.close()
    throw error
  })
  engine.resetTotals()
  return engine
}

/** Runs the self-check alone, on any device. A wrong answer is a finding, not an error. */
export async function checkDevice (dimensions: Dimensions, options: EngineOptions = {}): Promise<CheckReport> {
  return addon().check(dimensions, withDefaults(options))
}

export async function probeDevice (device: Device | 'auto', options: EngineOptions = {}): Promise<DeviceInfo> {
  return addon().probe(withDefaults({ ...options, device, threads: 1 }))
}

/** Pillow's antialiased bicubic, byte for byte. */
export async function resizeRgb (image: RgbImage, width: number, height: number): Promise<RgbImage> {
  if (image.width === width && image.height === height) return image
  const resized = { pixels: Buffer.allocUnsafeSlow(width * height * 3), width, height }
  const pixels = Math.max(width * height, image.width * image.height)
  const bands = Math.min(MOST_BANDS, height, Math.ceil(pixels / PIXELS_PER_BAND))
  const rowAt = (band: number): number => Math.floor(band * height / bands)
  await Promise.all(Array.from({ length: bands }, (_, band) => addon().resizeRows(image, resized, rowAt(band), rowAt(band + 1))))
  return resized
}
