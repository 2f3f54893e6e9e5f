// A folder of pictures, PDFs and videos, each put to the model with the same prompt.
import { opendir, readFile, realpath, stat } from 'node:fs/promises'
import { basename, join } from 'node:path'
import { InputError } from '../../input-error.ts'
import { extensionOf, MEDIA_TYPES } from '../input/pictures.ts'
import type { Item, ItemRequest, Source } from './item.ts'

const LARGEST_FILE_MIB = 256

export async function folderSource (folder: string, prompt: string): Promise<Source> {
  let count = 0
  const skipped = new Map<string, number>()
  for await (const { name, unreadable } of walk(folder, '', [])) {
    const extension = extensionOf(name)
    if (unreadable || extension in MEDIA_TYPES) count++
    else skipped.set(extension, (skipped.get(extension) ?? 0) + 1)
  }
  if (count === 0) throw new InputError(`${folder} holds no file that ends in ${Object.keys(MEDIA_TYPES).join(' ')}`)
  return { count, skipped, items: itemsIn(folder, prompt) }
}

async function * itemsIn (folder: string, prompt: string): AsyncGenerator<Item> {
  for await (const { name, unreadable } of walk(folder, '', [])) {
    const type = MEDIA_TYPES[extensionOf(name)]
    if (type === undefined && !unreadable) continue
    const path = join(folder, name)
    const found = await stat(path).catch(() => undefined)
    const bytes = found?.size ?? 0
    const refuse = (cause: string): never => { throw new InputError(`${name} ${cause}`) }
    const cannotRead = ({ code }: NodeJS.ErrnoException): never => refuse(`cannot be read (${code})`)
    const request = async (): Promise<ItemRequest> => {
      if (unreadable) cannotRead(unreadable)
      if (found?.isFile() === false) refuse('is not a regular file')
      if (bytes > LARGEST_FILE_MIB * 2 ** 20) refuse(`is over ${LARGEST_FILE_MIB} MiB`)
      const content = await readFile(path).catch(cannotRead)
      const parts = [mediaPart(name, type ?? '', content), { type: 'text', text: prompt }]
      return { route: 'chat/completions', content, body: { messages: [{ role: 'user', content: parts }] } }
    }
    yield { id: name, place: name, bytes, request }
  }
}

function mediaPart (name: string, type: string, content: Buffer): object {
  const url = `data:${type};base64,${content.toString('base64')}`
  if (type.startsWith('image/')) return { type: 'image_url', image_url: { url } }
  if (type.startsWith('video/')) return { type: 'video_url', video_url: { url } }
  return { type: 'file', file: { filename: basename(name), file_data: url } }
}

interface Entry { name: string, unreadable?: NodeJS.ErrnoException }

/** Every file below `root` but hidden ones, and every folder that cannot be listed. Links are followed, but not in circles. */
async function * walk (root: string, below: string, above: string[]): AsyncGenerator<Entry> {
  let real, entries
  try {
    real = await realpath(join(root, below))
    if (above.includes(real)) return
    entries = await opendir(real, { bufferSize: 256 })
  } catch (error) {
    if (below === '') throw error
    return yield { name: below, unreadable: error as NodeJS.ErrnoException }
  }
  for await (const entry of entries) {
    if (entry.name.startsWith('.')) continue
    const name = below === '' ? entry.name : `${below}/${entry.name}`
    const target = entry.isSymbolicLink() ? await stat(join(root, name)).catch(() => entry) : entry
    if (target.isDirectory()) yield * walk(root, name, [...above, real])
    else yield { name }
  }
}
