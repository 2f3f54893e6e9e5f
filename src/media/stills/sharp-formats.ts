// JPEG, PNG, WebP, GIF, AVIF and TIFF.
import { extname, join } from 'node:path'
import { availableMemory } from '../../engine/host.ts'
import { readWhole, runProgram, TimeLimitError } from '../child.ts'
import { blameHostIfShort, checkWorkingBytes, detailOf, outOfMemory, refuseSlow, UnavailableError } from '../errors.ts'
import type { Job } from '../job.ts'
import { MIB, PICTURE_TIME_LIMIT_SECONDS } from '../limits.ts'
import { resize, rgbBytes } from '../resize.ts'
import type { MediaFile, Target } from '../types.ts'
import { refuseDamaged, type StillFormat } from './format.ts'
import { decode, type Header, isLab, readHeader, workingBytes } from './sharp-decode.ts'
import { type TiffPage, tiffPages } from './tiff.ts'

/** A picture that needs more gets a process, since sharp cannot be stopped and its result waits for a collection. */
const MOST_BYTES_IN_PROCESS = 256 * MIB
const LONGEST_JPEG_MENDED_HERE = 32 * MIB
const PROCESS_BYTES = 80 * MIB

function canAllocate (bytes: number): boolean {
  try {
    // Never touched, so it takes only addresses.
    return Buffer.allocUnsafeSlow(bytes).length === bytes
  } catch {
    return false
  }
}

/** libwebp and libaom say no more of a failed allocation than of a damaged file, so we try the allocation ourselves. */
export function explainFailure (file: MediaFile, error: unknown, job: Job, bytes = 0): never {
  job.signal?.throwIfAborted()
  if (error instanceof UnavailableError) throw error
  blameHostIfShort(file, error)
  const { message } = error as Error
  if (error instanceof TimeLimitError || /^timeout/m.test(message)) refuseSlow(file, PICTURE_TIME_LIMIT_SECONDS)
  if (!canAllocate(bytes)) throw outOfMemory(file)
  refuseDamaged(file, detailOf(error))
}

export function headerOf (file: MediaFile, job: Job, tiff?: TiffPage): Promise<Header> {
  return job.onThread(file.data.length, () => readHeader(file.data, tiff)).catch(error => explainFailure(file, error, job))
}

async function readInOwnProcess (file: MediaFile, header: Header, target: Target, job: Job): Promise<Uint8Array> {
  const { width, height, into = Buffer.allocUnsafeSlow(rgbBytes(target)) } = target
  const extension = extname(import.meta.filename)
  const args = [
    ...(extension === '.ts' ? ['--import', import.meta.resolve('tsx')] : []),
    join(import.meta.dirname, `sharp-process${extension}`),
    JSON.stringify({ header, target: { width, height } })
  ]
  const { data: input, source } = file
  const program = { command: process.execPath, args, input, source, seconds: PICTURE_TIME_LIMIT_SECONDS, signal: job.signal }
  const { result: isWhole } = await runProgram(program, output => readWhole(output, into))
  if (!isWhole) throw new Error('the decoder gave no picture')
  return into
}

async function read (file: MediaFile, header: Header, target: Target, job: Job): Promise<Uint8Array> {
  // Some decoders copy the file, and so does mending a JPEG.
  const decoding = workingBytes(header) + file.data.length
  const holdsEventLoop = isLab(header) || (header.format === 'jpeg' && file.data.length > LONGEST_JPEG_MENDED_HERE)
  const apart = decoding > MOST_BYTES_IN_PROCESS || holdsEventLoop
  const bytes = apart ? decoding + PROCESS_BYTES + file.data.length : decoding
  checkWorkingBytes(file, bytes)
  return await job.withMemory(bytes, async () => {
    try {
      if (!apart) return await resize(await job.onThread(bytes, () => decode(file.data, header)), target, job)
      if (bytes > availableMemory()) throw outOfMemory(file)
      return await readInOwnProcess(file, header, target, job)
    } catch (error) {
      explainFailure(file, error, job, bytes)
    }
  })
}

export const picture: StillFormat<Header> = {
  pages: async (file, job) => [await headerOf(file, job)],
  read
}

export const tiff: StillFormat<TiffPage> = {
  pages: async file => tiffPages(file),
  read: async (file, page, target, job) => await read(file, await headerOf(file, job, page), target, job)
}
