import { refuseImage } from '../errors.ts'
import type { Job } from '../job.ts'
import type { MediaFile, Size, Target } from '../types.ts'

export const FORMATS_TAKEN = 'The formats taken are JPEG, PNG, WebP, GIF, TIFF, AVIF, HEIC, BMP and PDF'

/** A kind of file that holds one or more still pictures. A `Page` is cached, so it is small and holds none of the file. */
export interface StillFormat<Page extends Size = Size> {
  /** How many pages of one file to read at once. */
  concurrency?: number
  /** Each page's upright size, and whatever else `read` needs. Decodes no pixel. */
  pages (file: MediaFile, job: Job): Promise<Page[]>
  /** The page upright, on white, in 8-bit sRGB, at the target's size. */
  read (file: MediaFile, page: Page, target: Target, job: Job): Promise<Uint8Array>
}

export function refuseDamaged (file: MediaFile, detail: string): never {
  refuseImage(file, `is damaged, cut short or of a kind that cannot be read (${detail}). ${FORMATS_TAKEN}`)
}
