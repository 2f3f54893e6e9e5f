// What passes between the pool and a worker.
import type { BmpFile } from './bmp.ts'
import type { HeicFile } from './heic.ts'
import type { PdfFile } from './pdf.ts'

export interface OpenFiles {
  bmp: BmpFile
  heic: HeicFile
  pdf: PdfFile
}

export interface Call {
  format: keyof OpenFiles
  /** Absent to go on with the file that is open. */
  data?: Uint8Array
  method: string
  argument: unknown
  /** The most that the WebAssembly heap may grow to. */
  heapBytes: number
}

export type Answer =
  | { result: unknown, heldBytes: number }
  | { failure: 'refused' | 'broke' | 'outgrew', message: string }

/** A decoder's own verdict on a file, worded to follow its name. */
export class Refusal extends Error {}
