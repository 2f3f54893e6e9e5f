import { createHash } from 'node:crypto'
import { createReadStream } from 'node:fs'
import pMap from 'p-map'
import { InputError } from '../../input-error.ts'

const FILES_READ_AT_ONCE = 8

export function digestOf (value: unknown): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('hex')
}

export async function digestOfFile (path: string): Promise<string> {
  const hash = createHash('sha256')
  for await (const chunk of createReadStream(path)) hash.update(chunk)
  return hash.digest('hex')
}

/** One digest over the pictures that a data set names. It also finds a missing one before any request is sent. */
export async function digestOfPictures (pictures: Array<{ path: string, place: string }>): Promise<string> {
  const known = new Map<string, string>()
  return digestOf(await pMap(pictures, async ({ path, place }) => {
    const digest = known.get(path) ?? await digestOfPicture(path, place)
    known.set(path, digest)
    return digest
  }, { concurrency: FILES_READ_AT_ONCE }))
}

function digestOfPicture (path: string, place: string): Promise<string> {
  return digestOfFile(path).catch(({ code }: NodeJS.ErrnoException) => {
    throw new InputError(`${place}: cannot read the picture ${path} (${code})`)
  })
}
