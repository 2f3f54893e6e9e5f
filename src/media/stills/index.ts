import pMap from 'p-map'
import { refuseImage } from '../errors.ts'
import { type Job, PARALLEL_DECODES } from '../job.ts'
import { MAX_ASPECT_RATIO, MAX_IMAGE_PIXELS } from '../limits.ts'
import { type Part, type PartContext, pictureOf } from '../part.ts'
import { type FormatName, formatOf, isVideo } from '../signatures.ts'
import { area, type SizeRule, targetSize } from '../sizing.ts'
import type { MediaFile, Picture, Size } from '../types.ts'
import { bmp } from './bmp.ts'
import { FORMATS_TAKEN, refuseDamaged, type StillFormat } from './format.ts'
import { heic } from './heic.ts'
import { pdf } from './pdf.ts'
import { picture, tiff } from './sharp-formats.ts'

const FORMATS: Partial<Record<FormatName, StillFormat>> = {
  JPEG: picture, PNG: picture, WebP: picture, GIF: picture, AVIF: picture, TIFF: tiff, HEIC: heic, BMP: bmp, PDF: pdf
}

/** What the headers of a picture or document say. */
export interface Stills {
  format: StillFormat
  pages: Array<Size & { profile?: Uint8Array }>
}

export async function inspectStills (file: MediaFile, job: Job): Promise<Stills> {
  const name = formatOf(file.data)
  const format = name === undefined ? undefined : FORMATS[name]
  if (format === undefined) {
    if (isVideo(name)) refuseImage(file, `is ${name}, not a picture. Send it as a video`)
    const problem = name === undefined ? 'not in a supported format' : name === 'empty' ? name : `${name}, which is not supported`
    refuseImage(file, `is ${problem}. ${FORMATS_TAKEN}`)
  }
  const pages = await format.pages(file, job)
  pages.forEach(({ width, height }, index) => {
    const size = `is ${width}×${height}${pages.length > 1 ? ` on page ${index + 1}` : ''}`
    if (!(width > 0 && height > 0)) refuseDamaged(file, `it ${size}`)
    // A PDF's page is drawn at its final size, however large its paper.
    if (area({ width, height }) > MAX_IMAGE_PIXELS && format !== pdf) {
      refuseImage(file, `${size}, above the limit of ${MAX_IMAGE_PIXELS} pixels`, 'image_too_large')
    }
    if (Math.max(width, height) > MAX_ASPECT_RATIO * Math.min(width, height)) {
      refuseImage(file, `${size}, and its aspect ratio is above the limit of ${MAX_ASPECT_RATIO}`)
    }
  })
  return { format, pages }
}

export async function stillsPart (file: MediaFile, rule: SizeRule, { job, identify }: PartContext): Promise<Part> {
  const [digest, { format, pages }] = await identify(file, inspectStills)
  const pictures = pages.map((page, index) => pictureOf(targetSize(page, rule), rule.tokenSide, 1, `${digest}/${index}`))
  return {
    pictures,
    async decode (indices, use) {
      await pMap(indices, async index => {
        await use(index, await format.read(file, pages[index] as Size, pictures[index] as Picture, job))
      }, { concurrency: format.concurrency ?? PARALLEL_DECODES })
    }
  }
}
