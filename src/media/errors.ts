import { InputError } from '../input-error.ts'
import { MAX_WORKING_BYTES, MIB } from './limits.ts'

/** The file may be sound, but the host cannot read it now. A server answers 503. */
export class UnavailableError extends Error {
  override readonly name = 'UnavailableError'
  readonly code: string

  constructor (message: string, code: string) {
    super(message)
    this.code = code
  }
}

interface Named {
  source: string
}

export type Refuse = (file: Named, problem: string, code?: string) => never

const refusalOf = (noun: string, usualCode: string): Refuse => ({ source }, problem, code = usualCode) => {
  throw new InputError(`The ${noun} at ${source} ${problem}.`, { param: source, code })
}

export const refuseImage: Refuse = refusalOf('image', 'invalid_image')
export const refuseFile: Refuse = refusalOf('file', 'invalid_file')
export const refuseVideo: Refuse = refusalOf('video', 'invalid_video')

export function refuseSlow (file: Named, seconds: number): never {
  refuseFile(file, `takes longer to decode than the limit of ${seconds} s`, 'decoding_too_slow')
}

export function checkWorkingBytes (file: Named, bytes: number): void {
  if (bytes <= MAX_WORKING_BYTES) return
  const problem = `needs ${Math.ceil(bytes / MIB)} MiB to decode, above the limit of ${MAX_WORKING_BYTES / MIB} MiB`
  refuseFile(file, `${problem}. Send it with fewer pixels`, 'image_too_large')
}

export function outOfMemory ({ source }: Named): UnavailableError {
  return new UnavailableError(`There is not enough free memory to decode ${source}. Try again shortly.`, 'out_of_memory')
}

/** In the words of V8, libvips, glib, libjpeg, libpng, libtiff, libheif, ffmpeg and the C++ library. */
export function saysOutOfMemory (message: string): boolean {
  return /(out of|insufficient|not enough|cannot allocate) memory|allocation (failed|error)|(failed|unable) to allocate|bad_alloc/i.test(message)
}

const SHORTAGES = ['EAGAIN', 'EMFILE', 'ENFILE', 'ERR_WORKER_INIT_FAILED']

/** Throws if the error says that the host lacks memory, threads, processes or file descriptors. */
export function blameHostIfShort (file: Named, error: unknown): void {
  if (!(error instanceof Error) || error instanceof InputError || error instanceof UnavailableError) return
  const { code = '', message } = error as NodeJS.ErrnoException
  if (code === 'ENOMEM' || saysOutOfMemory(message)) throw outOfMemory(file)
  if (!SHORTAGES.includes(code)) return
  throw new UnavailableError(`A decoder for ${file.source} could not be started (${code}). Try again shortly.`, 'no_resources')
}

/** The start of a library's message, to quote in ours. */
export function detailOf (error: unknown): string {
  const lines = (error instanceof Error ? error.message : String(error)).trim().split('\n')
  return (lines[0] as string).replace(/^\[[^\]]*\] /, '').replace(/[:.\s]+$/, '').slice(0, 160)
}
