// A short name for all that decides a model's replies, so that stored replies are never taken for another model's.
import { createCipheriv, createHash } from 'node:crypto'
import { type FileHandle, open, realpath } from 'node:fs/promises'
import { join } from 'node:path'
import { CheckpointError, hasCode, messageOf, readOptionalText, writeAtomically } from './files.ts'
import { CONFIG_FILE, SIDE_FILES } from './hub-files.ts'
import { hubHome, type HubSettings } from './hub-settings.ts'

const BLOCK_BYTES = 2 ** 20
/** A smaller file is read in a moment, so its checksum is not kept. */
const REMEMBERED_FROM_BYTES = 64 * 2 ** 20

export interface FingerprintParts {
  tensors: ReadonlyArray<{ file: string }>
  /** The text in use, wherever it came from. */
  systemPrompt: string
  quantization?: string
  hub?: HubSettings
}

const sha256Of = (value: unknown): string => createHash('sha256').update(JSON.stringify(value)).digest('hex')
const nameOf = (value: unknown): string => `fp_${sha256Of(value).slice(0, 20)}`

/** Every byte counts, and neither paths nor dates do: a copy of a checkpoint has the same fingerprint. */
export async function fingerprintOf (folder: string, parts: FingerprintParts): Promise<string> {
  const { tensors, systemPrompt, quantization, hub = {} } = parts
  const weights = [...new Set(tensors.map(({ file }) => file))].sort()
  const files = [...[CONFIG_FILE, ...SIDE_FILES].map(name => join(folder, name)), ...weights]
  const checksums = await Promise.all(files.map(file => checksumOf(file, hub)))
  return nameOf([checksums.filter(Boolean), systemPrompt, quantization])
}

/** For a server's own settings that change replies. With none of them set, the fingerprint stays the model's. */
export function fingerprintWith (fingerprint: string, settings: Record<string, unknown>): string {
  return JSON.stringify(settings) === '{}' ? fingerprint : nameOf([fingerprint, settings])
}

/** Undefined if there is no such file. A large one is read only when it has changed since it was last read. */
async function checksumOf (file: string, hub: HubSettings): Promise<string | undefined> {
  let handle
  try {
    handle = await open(file)
    const { size, ino, mtimeNs, ctimeNs } = await handle.stat({ bigint: true })
    if (size < REMEMBERED_FROM_BYTES) return await readChecksum(handle)
    const note = join(hubHome(hub), 'assets', 'swimbird', 'checksums', sha256Of(await realpath(file)))
    const version = `${size}/${ino}/${mtimeNs}/${ctimeNs}`
    const [notedVersion, noted] = (await readOptionalText(note).catch(() => undefined))?.split(' ') ?? []
    if (notedVersion === version && noted !== undefined) return noted
    const checksum = await readChecksum(handle)
    // A read-only cache only costs the next start another reading.
    await writeAtomically(note, `${version} ${checksum}`).catch(() => {})
    return checksum
  } catch (error) {
    if (hasCode(error, 'ENOENT')) return undefined
    throw new CheckpointError(`${file} cannot be read: ${messageOf(error)}`)
  } finally {
    await handle?.close()
  }
}

/** GMAC under a fixed key: it guards against mistakes and not forgery, at five times the speed of SHA-256. */
async function readChecksum (handle: FileHandle): Promise<string> {
  const mac = createCipheriv('aes-128-gcm', Buffer.alloc(16), Buffer.alloc(12))
  const block = Buffer.allocUnsafe(BLOCK_BYTES)
  for (let bytes; (bytes = (await handle.read(block)).bytesRead) > 0;) mac.setAAD(block.subarray(0, bytes))
  mac.final()
  return mac.getAuthTag().toString('hex')
}
