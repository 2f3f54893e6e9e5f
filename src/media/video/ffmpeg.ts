// Runs ffprobe or ffmpeg on one file, and on nothing else.
import { randomUUID } from 'node:crypto'
import { type FileHandle, open, unlink } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import type { Readable } from 'node:stream'
import { ProgramError, runProgram, TimeLimitError } from '../child.ts'
import { detailOf, refuseSlow, refuseVideo, UnavailableError } from '../errors.ts'
import type { Job } from '../job.ts'
import { type FormatName, formatOf } from '../signatures.ts'
import type { MediaFile } from '../types.ts'

/** Naming the container keeps ffmpeg from its playlist formats, which open other files and addresses. */
const CONTAINERS: Partial<Record<FormatName, string>> = { 'an MP4 or MOV video': 'mov', 'a WebM video': 'matroska' }

export function containerOf (file: MediaFile): string {
  const name = formatOf(file.data)
  const container = name === undefined ? undefined : CONTAINERS[name]
  return container ?? refuseVideo(file, `is ${name ?? 'not in a supported format'}. The formats taken are MP4, MOV and WebM`)
}

export function refuseDamaged (file: MediaFile, detail: string): never {
  refuseVideo(file, `is damaged or cut short (${detail})`)
}

/** MP4 cannot be read from a pipe. The file loses its name before it is written, so not even a crash leaves it behind. */
async function namelessCopy ({ data, source }: MediaFile): Promise<FileHandle> {
  const path = join(tmpdir(), `swimbird-${randomUUID()}`)
  let handle: FileHandle | undefined
  try {
    handle = await open(path, 'wx+', 0o600)
    await unlink(path)
    for (let at = 0; at < data.length;) at += (await handle.write(data, at, data.length - at, at)).bytesWritten
    return handle
  } catch (error) {
    await handle?.close()
    const { code } = error as NodeJS.ErrnoException
    throw new UnavailableError(`${source} could not be put in the temporary folder (${code}). Set TMPDIR to one with room.`, 'no_resources')
  }
}

export interface Run {
  command: 'ffprobe' | 'ffmpeg'
  /** The arguments before and after the input. */
  before: string[]
  after: string[]
  seconds: number
}

export async function runOnVideo<T> (
  file: MediaFile,
  { command, before, after, seconds }: Run,
  job: Job,
  read: (output: Readable) => Promise<T>
): Promise<{ result: T, messages: string }> {
  const args = ['-v', 'error', ...before, '-protocol_whitelist', 'file', '-f', containerOf(file), '-i', 'file:/dev/fd/0', ...after]
  const copy = await namelessCopy(file)
  try {
    return await runProgram({ command, args, input: copy.fd, source: file.source, seconds, signal: job.signal }, read)
  } catch (error) {
    if (error instanceof TimeLimitError) refuseSlow(file, seconds)
    if (error instanceof ProgramError) refuseDamaged(file, detailOf(error.message.replaceAll('file:/dev/fd/0: ', '')))
    if ((error as NodeJS.ErrnoException)?.code !== 'ENOENT') throw error
    return refuseVideo(file, `cannot be read, because ${command} is not on the PATH of SwimBird's host. Install ffmpeg there ` +
      '("apt install ffmpeg" or "brew install ffmpeg"), or send the frames as pictures', 'video_unsupported')
  } finally {
    await copy.close()
  }
}
