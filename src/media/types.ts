// What a prompt needs of pictures, documents and video.
import type { Account } from '../memory/account.ts'
import type { Job } from './job.ts'

export interface Size {
  width: number
  height: number
}

export interface PixelBounds {
  minPixels?: number
  maxPixels?: number
}

/** A file is read by its bytes: `image` and `file` both take pictures and PDFs. `source` names the part in errors. */
export type MediaInput = PixelBounds & { source: string } & (
  | { type: 'image' | 'video' | 'file', data: Uint8Array }
  | { type: 'frames', frames: readonly Uint8Array[] }
)

/** Its pixel bounds give way to a part's own. All bounds and `fps` have been checked. */
export interface MediaRequest extends PixelBounds {
  fps?: number
  /** Caches are shared only between equal scopes. */
  cacheScope?: string
  account?: Account
  signal?: AbortSignal
}

/** One run of pad tokens: a still picture, a page, or a pair of frames. Its size is the one that the model sees. */
export interface Picture extends Size {
  tokens: number
  frames: 1 | 2
  /** Of its pixels. */
  bytes: number
  /** Equal digests and sizes mean equal pixels. */
  digest: string
  /** Of a pair: when it is shown, and the text that says so in the prompt. */
  time?: { seconds: number, text: string }
}

/** A part whose headers have been read. */
export interface Media {
  source: string
  isVideo: boolean
  pictures: Picture[]
  job: Job
  /** Gives each picture to `use`, in any order. */
  decode: (use: PixelSink) => Promise<void>
}

/** Takes RGB rows, with a pair's frames one after the other. They may be shared, so must not be changed. */
export type PixelSink = (index: number, pixels: Uint8Array) => void | Promise<void>

export interface MediaFile {
  data: Uint8Array
  source: string
}

/** The size to give a picture, and where to put its rows if not in a new buffer. */
export interface Target extends Size {
  into?: Uint8Array
}
