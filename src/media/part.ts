import type { Job } from './job.ts'
import { rgbBytes } from './resize.ts'
import { area } from './sizing.ts'
import type { MediaFile, Picture, PixelSink, Size } from './types.ts'

/** A content part's pictures, and how to make their pixels. */
export interface Part {
  pictures: Picture[]
  /** Gives `use` the pictures at these indices. */
  decode: (indices: number[], use: PixelSink) => Promise<void>
}

export interface PartContext {
  job: Job
  /** A file's digest and its header, which `read` gives unless it is cached. */
  identify: <Header extends object>(file: MediaFile, read: (file: MediaFile, job: Job) => Promise<Header>) => Promise<[string, Header]>
}

export function pictureOf (size: Size, tokenSide: number, frames: 1 | 2, digest: string): Picture {
  return { tokens: area(size) / tokenSide ** 2, frames, bytes: frames * rgbBytes(size), digest, ...size }
}
