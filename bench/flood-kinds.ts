// The floods of bench/flood.ts. Each makes one request body, at a share `size` of its full size.
import { existsSync, mkdirSync, readFileSync, renameSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import sharp from 'sharp'
import { ask, dataUrl } from '../test/server/client.ts'

export interface Flood {
  clients: number
  body: (size: number) => Promise<string> | string
  /** What a client does with its reply, if it does not read it promptly. */
  manner?: 'unread' | 'abandoned'
}

/** Wherever a body has this, each request gets a text of its own. */
export const NOVELTY = '@novelty@'
const KEPT = fileURLToPath(new URL('../build/flood/', import.meta.url))
/** Of the largest square picture that is taken. */
const LARGEST_SIDE = 11_584
const ENCODINGS = { webp: { lossless: true, effort: 0 }, avif: { effort: 0 }, png: {} }

const share = (full: number, size: number): number => Math.ceil(full * size)
const json = (question: string, urls: string[], fields: object): string =>
  JSON.stringify(ask(question, urls, { cache_salt: NOVELTY, ...fields }))
const withField = (name: string, text: string, fields = {}): string => `${json('hi', [], fields).slice(0, -1)},"${name}":${text}}`
const numberedFields = (count: number, prefix = ''): string => `{${Array.from({ length: count }, (_, i) => `"${prefix}${i}":1`)}}`

/** A tiny file of many pixels. Encoding one takes a while, so they are kept. */
export async function flatPicture (format: keyof typeof ENCODINGS, side: number): Promise<string> {
  const file = `${KEPT}${side}.${format}`
  if (!existsSync(file)) {
    mkdirSync(KEPT, { recursive: true })
    await sharp({ create: { width: side, height: side, channels: 3, background: 'teal' } })
      .toFormat(format, ENCODINGS[format]).toFile(`${file}.part`)
    renameSync(`${file}.part`, file)
  }
  return dataUrl(readFileSync(file))
}

const huge = (format: 'webp' | 'avif', size: number): Promise<string> => flatPicture(format, share(LARGEST_SIDE, Math.min(1, size) ** 0.5))
const samples = (size: number): number => Math.min(128, share(128, size))
const longReply = (size: number, fields = {}): string => json('hi', [], {
  n: samples(size), max_tokens: share(200, size), ignore_eos: true, temperature: 1, logprobs: true, top_logprobs: 20, ...fields
})

const schemaRequest = (count: number, field: object): string => json('hi', [], {
  structured_outputs: { json: { type: 'object', properties: Object.fromEntries(Array.from({ length: count }, (_, i) => [i ? `f${i}` : NOVELTY, field])) } }
})

export const FLOODS: Record<string, Flood> = {
  replies: { clients: 60, body: size => longReply(size) },
  streams: { clients: 60, body: size => longReply(size, { stream: true }) },
  unread: { clients: 60, body: size => longReply(size, { stream: true }), manner: 'unread' },
  pipelined: { clients: 4, body: size => longReply(size), manner: 'abandoned' },
  maps: {
    clients: 8,
    body: async size => json('hi', [await flatPicture('png', share(1024, Math.min(1, size) ** 0.5))], {
      n: samples(size),
      reasoning_mode: 'vision',
      return_latents: true,
      return_latent_maps: true,
      mm_processor_kwargs: { max_pixels: 2 ** 20 }
    })
  },
  slots: { clients: 1, body: size => json('hi', [], { n: samples(size / 2), max_tokens: null, ignore_eos: true }) },
  queue: { clients: 1200, body: size => json('red '.repeat(share(1000, size)), [], { n: samples(size), ignore_eos: true }) },
  text: { clients: 24, body: size => json('这'.repeat(share(2 ** 19, size)), [], {}) },
  webp: { clients: 8, body: async size => json('hi', Array(3).fill(await huge('webp', size)), {}) },
  avif: { clients: 1, body: async size => json('hi', [await huge('avif', size)], {}) },
  encoder: {
    clients: 4,
    body: async size => json('hi', [await flatPicture('png', share(1024, size ** 0.5))], { mm_processor_kwargs: { max_pixels: 2 ** 20 } })
  },
  uploads: {
    clients: 48,
    body: async size => json('hi', [await flatPicture('png', 66) + 'A'.repeat(share(32 << 20, size))], { n: samples(size), ignore_eos: true })
  },
  nesting: { clients: 2, body: size => withField('ignored', '['.repeat(share(4e6, size)) + ']'.repeat(share(4e6, size))) },
  bias: { clients: 2, body: size => withField('logit_bias', numberedFields(share(700_000, size))) },
  biasedSamples: { clients: 2, body: size => withField('logit_bias', numberedFields(share(900, Math.min(1, size))), { n: samples(size) }) },
  chats: {
    clients: 4,
    body: size => json('', [], { messages: Array.from({ length: share(4096, Math.min(1, size)) }, (_, i) => ({ role: 'user', content: `${i}` })) })
  },
  schemas: { clients: 8, body: size => schemaRequest(share(10, size), { type: 'string', pattern: '^[a-z]{2,12}$' }) },
  hugeSchemas: { clients: 2, body: size => schemaRequest(share(1000, size), { type: 'string', minLength: 20, maxLength: 200 }) },
  // The next two are the slowest to parse that the limits let in.
  objects: {
    clients: 2,
    body: size => withField('ignored', `[${Array.from({ length: share(2, size) }, (_, i) => numberedFields(32_000, `${i}k`))}]`)
  },
  numbers: { clients: 2, body: size => withField('ignored', `[${Array(share(520_000, size)).fill('0.12345')}]`) }
}
