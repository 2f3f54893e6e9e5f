import { existsSync } from 'node:fs'
import { mkdir, readFile, rename, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { digestOfFile } from './input/digest.ts'

type Content = string | Iterable<string> | AsyncIterable<string | Buffer>

const PAGE_FILE = 'report.html'
export const BENCH_TITLE = 'Load test of'

const draftOf = (path: string): string => `${path}.partial`

/** Replaces a file in one step, so that a kill never leaves half of one. */
export async function writeWhole (path: string, content: Content, mode?: number): Promise<void> {
  await writeFile(draftOf(path), content, { flush: true, mode })
  await rename(draftOf(path), path)
}

/** Writes a run's files. An earlier run's, if they differ, are kept beside them as NAME.earlier-1.EXT and so on. */
export async function publish (
  folder: string, files: Record<string, Content>, progress?: NodeJS.WritableStream
): Promise<void> {
  await mkdir(folder, { recursive: true })
  const paths = Object.keys(files).map((name) => join(folder, name))
  for (const [name, content] of Object.entries(files)) {
    await writeFile(draftOf(join(folder, name)), content, { flush: true })
  }
  const earlier = paths.filter((path) => existsSync(path))
  if (await anyDiffers(earlier)) {
    const keptAs = (path: string, serial: number): string => path.replace(/\.\w+$/, `.earlier-${serial}$&`)
    let serial = 1
    while (paths.some((path) => existsSync(keptAs(path, serial)))) serial++
    for (const path of earlier) await rename(path, keptAs(path, serial))
    progress?.write(`The earlier results are kept as ${join(folder, `*.earlier-${serial}.*`)}\n`)
  }
  for (const path of paths) await rename(draftOf(path), path)
}

async function anyDiffers (paths: string[]): Promise<boolean> {
  for (const path of paths) if (await digestOfFile(path) !== await digestOfFile(draftOf(path))) return true
  return false
}

/** Bench and eval may share a folder. The page of the one that came second takes its command's name. */
export async function pageName (folder: string, command: 'bench' | 'eval'): Promise<string> {
  const path = join(folder, PAGE_FILE)
  if (!existsSync(path)) return PAGE_FILE
  const author = (await readFile(path, 'utf8')).includes(`<title>${BENCH_TITLE} `) ? 'bench' : 'eval'
  return author === command ? PAGE_FILE : `${command}-${PAGE_FILE}`
}

export function prettyJson (value: unknown): string {
  return JSON.stringify(value, null, 2) + '\n'
}

export function * jsonLines (values: Iterable<unknown>): Generator<string> {
  for (const value of values) yield JSON.stringify(value) + '\n'
}
