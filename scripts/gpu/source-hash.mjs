// Identifies the CUDA sources, so that a report says which kernels it ran: node scripts/gpu/source-hash.mjs
import { createHash } from 'node:crypto'
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'

export const root = join(import.meta.dirname, '../..')

/** The files in a folder of the project, as sorted paths from its root. */
export function filesIn (folder, pattern, recursive = false) {
  return readdirSync(join(root, folder), { recursive }).filter(name => pattern.test(name)).sort().map(name => `${folder}/${name}`)
}

export function hashOf (files) {
  const hash = createHash('sha256')
  for (const file of files) hash.update(`${file}\0`).update(readFileSync(join(root, file))).update('\0')
  return hash.digest('hex')
}

export function sourceHash () {
  const folders = ['base', 'backend', 'backend/cuda', 'backend/cuda/kernels']
  return hashOf(folders.flatMap(folder => filesIn(`native/${folder}`, /\.(h|cc|cu|cuh)$/)))
}

if (process.argv[1] === import.meta.filename) console.log(sourceHash())
