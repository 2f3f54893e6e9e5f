import { readFile } from 'node:fs/promises'
import { extname } from 'node:path'
import { InputError } from '../../input-error.ts'
import { formatOf } from '../../media/signatures.ts'

/** The files that are taken from a folder. */
export const MEDIA_TYPES: Record<string, string> = {
  '.jpg': 'image/jpeg',
  '.jpeg': 'image/jpeg',
  '.jfif': 'image/jpeg',
  '.png': 'image/png',
  '.webp': 'image/webp',
  '.gif': 'image/gif',
  '.tif': 'image/tiff',
  '.tiff': 'image/tiff',
  '.avif': 'image/avif',
  '.heic': 'image/heic',
  '.heif': 'image/heif',
  '.bmp': 'image/bmp',
  '.pdf': 'application/pdf',
  '.mp4': 'video/mp4',
  '.mov': 'video/quicktime',
  '.webm': 'video/webm'
}

export const extensionOf = (name: string): string => extname(name).toLowerCase()

/** Goes by the first bytes. A data set can name any file, so nothing but a picture is ever sent. */
export function dataUrl (bytes: Buffer, name: string): string {
  const type = MEDIA_TYPES[`.${formatOf(bytes)?.toLowerCase()}`]
  if (!type?.startsWith('image/')) throw new InputError(`${name} is not a JPEG, PNG, WebP, GIF, TIFF, AVIF, HEIC or BMP picture`)
  return `data:${type};base64,${bytes.toString('base64')}`
}

export async function fileDataUrl (path: string): Promise<string> {
  return dataUrl(await readFile(path), path)
}
