import { once } from 'node:events'
import { LRUCache } from 'lru-cache'
import { PIXEL_CACHE_BYTES } from './limits.ts'
import type { Part } from './part.ts'
import type { PixelSink } from './types.ts'

async function unlessAborted (promise: Promise<unknown>, signal?: AbortSignal): Promise<void> {
  signal?.throwIfAborted()
  const done = new AbortController()
  await Promise.race(signal === undefined ? [promise] : [promise, once(signal, 'abort', done)])
  done.abort()
  signal?.throwIfAborted()
}

/** Keeps the latest resized pictures, since each turn of a conversation sends them again. */
export class PixelCache {
  readonly #pixels = new LRUCache<string, Uint8Array>({
    max: 4096,
    maxSize: PIXEL_CACHE_BYTES,
    sizeCalculation: pixels => pixels.length
  })

  /** Parts that are being decoded, by their first missing picture. A request for the same part waits for it. */
  readonly #underWay = new Map<string, Promise<unknown>>()

  /** Gives `use` every picture, from the cache or from `decode`. */
  async read ({ pictures, decode }: Part, scope: string, use: PixelSink, signal?: AbortSignal): Promise<void> {
    const keys = pictures.map(({ digest, width, height }) => `${digest} ${width} ${height} ${scope}`)
    const part = keys.find(key => !this.#pixels.has(key)) ?? ''
    const twin = this.#underWay.get(part)
    if (twin !== undefined) await unlessAborted(twin, signal)
    const cached = keys.map(key => this.#pixels.get(key))
    const missing = [...keys.keys()].filter(index => cached[index] === undefined)
    if (missing.length > 0) {
      const decoding = decode(missing, (index, pixels) => {
        this.#pixels.set(keys[index] as string, pixels)
        return use(index, pixels)
      })
      this.#underWay.set(part, decoding.catch(() => {}).then(() => this.#underWay.delete(part)))
      await decoding
    }
    for (const [index, pixels] of cached.entries()) if (pixels !== undefined) await use(index, pixels)
  }
}
