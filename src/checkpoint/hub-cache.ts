// One model's folder in the cache that huggingface_hub uses: blobs/<checksum>, snapshots/<commit>/<name>, refs/<name>.
import { createHash } from 'node:crypto'
import { createReadStream } from 'node:fs'
import { mkdir, open, rename, rm, stat, statfs, symlink } from 'node:fs/promises'
import { dirname, join, relative } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { lock } from 'proper-lockfile'
import {
  CheckpointError,
  formatBytes,
  hasCode,
  messageOf,
  readOptionalText,
  replaceFile,
  writeAtomically
} from './files.ts'
import { type HubClient, type RemoteFile, TransferError } from './hub-client.ts'

const MAX_FRUITLESS_TRIES = 4
const FIRST_RETRY_MS = 250
const LOCK_POLL_MS = 200

export type Progress = (bytes: number) => void

async function sizeOf (file: string): Promise<number | undefined> {
  return (await stat(file).catch(() => undefined))?.size
}

async function matchesChecksum (path: string, { checksum, bytes }: RemoteFile): Promise<boolean> {
  const hash = checksum.length === 64 ? createHash('sha256') : createHash('sha1').update(`blob ${bytes}\0`)
  for await (const chunk of createReadStream(path, { highWaterMark: 2 ** 20 })) hash.update(chunk as Buffer)
  return hash.digest('hex') === checksum
}

export class HubCache {
  readonly #folder: string
  readonly #locks: string

  constructor (root: string, repository: string) {
    const name = `models--${repository.replaceAll('/', '--')}`
    this.#folder = join(root, name)
    this.#locks = join(root, '.locks', name)
  }

  snapshot (commit: string): string {
    return join(this.#folder, 'snapshots', commit)
  }

  async commitOf (revision: string): Promise<string> {
    return (await readOptionalText(join(this.#folder, 'refs', revision)))?.trim() ?? revision
  }

  async setCommit (revision: string, commit: string): Promise<void> {
    if ((await this.commitOf(revision)) !== commit) await writeAtomically(join(this.#folder, 'refs', revision), commit)
  }

  async has (commit: string, name: string): Promise<boolean> {
    return (await sizeOf(join(this.snapshot(commit), name))) !== undefined
  }

  /** The files that the hub has said this commit lacks. */
  async lacking (commit: string): Promise<string[]> {
    return (await readOptionalText(this.#lackingList(commit)))?.split('\n') ?? []
  }

  async setLacking (commit: string, names: readonly string[]): Promise<void> {
    // A read-only cache only costs the next start the same questions.
    await writeAtomically(this.#lackingList(commit), names.join('\n')).catch(() => {})
  }

  async checkRoomFor (files: readonly RemoteFile[]): Promise<void> {
    let needed = 0
    for (const file of files) {
      needed += file.bytes - ((await sizeOf(this.#blob(file))) ?? (await sizeOf(this.#partial(file))) ?? 0)
    }
    const { bavail, bsize, blocks } = await statfs(this.#folder)
    // Some network file systems report no size at all.
    if (blocks > 0 && needed > bavail * bsize) {
      throw new CheckpointError(
        `The download needs ${formatBytes(needed)}, but ${this.#folder} has ` +
          `${formatBytes(bavail * bsize)} free. Make room, or set HF_HOME to a folder on a larger disk`
      )
    }
  }

  /** The file gets its name only once it is whole, checked and on disk. */
  async add (client: HubClient, file: RemoteFile, signal: AbortSignal, onProgress: Progress): Promise<void> {
    const link = join(this.snapshot(file.commit), file.name)
    try {
      for (const folder of [dirname(link), dirname(this.#blob(file)), this.#locks]) {
        await mkdir(folder, { recursive: true })
      }
      if ((await sizeOf(this.#blob(file))) !== file.bytes) await this.#downloadAlone(client, file, signal, onProgress)
      await replaceFile(link, temporary => symlink(relative(dirname(link), this.#blob(file)), temporary))
      onProgress(file.bytes)
    } catch (error) {
      if (error instanceof CheckpointError) throw error
      throw new CheckpointError(
        `${file.name} cannot be saved in ${this.#folder}: ${messageOf(error)}. ` +
          'Free that disk or set HF_HOME to another folder, then run again to resume'
      )
    }
  }

  /** Not huggingface_hub's `.no_exist`, where a mirror's mistaken 404 would mislead other programs for good. */
  #lackingList (commit: string): string {
    return join(this.#folder, '.swimbird', commit)
  }

  #blob (file: RemoteFile): string {
    return join(this.#folder, 'blobs', file.checksum)
  }

  /** Not huggingface_hub's own `.incomplete`, which it guards with a kind of lock that Node cannot take. */
  #partial (file: RemoteFile): string {
    return `${this.#blob(file)}.swimbird.incomplete`
  }

  /** Waits while another process has the file, showing its progress. A dead process's lock lapses. */
  async #downloadAlone (client: HubClient, file: RemoteFile, signal: AbortSignal, onProgress: Progress): Promise<void> {
    const lost = new AbortController()
    let release
    while (release === undefined) {
      try {
        release = await lock(join(this.#locks, `${file.checksum}.swimbird`), {
          realpath: false,
          onCompromised: () =>
            lost.abort(new CheckpointError(`Another process took over the download of ${file.name}`))
        })
      } catch (error) {
        if (!hasCode(error, 'ELOCKED')) throw error
        onProgress((await sizeOf(this.#partial(file))) ?? 0)
        await sleep(LOCK_POLL_MS, undefined, { signal })
      }
    }
    try {
      if ((await sizeOf(this.#blob(file))) === file.bytes) return
      await this.#download(client, file, AbortSignal.any([signal, lost.signal]), onProgress)
    } finally {
      if (!lost.signal.aborted) await release()
    }
  }

  async #download (client: HubClient, file: RemoteFile, signal: AbortSignal, onProgress: Progress): Promise<void> {
    const partial = this.#partial(file)
    for (let tries = 1, furthest = 0; ; tries++) {
      try {
        await this.#resume(client, file, signal, onProgress)
        if (await matchesChecksum(partial, file)) break
        await rm(partial)
        throw new TransferError(`${file.name} does not match its checksum, ${file.checksum}`)
      } catch (error) {
        signal.throwIfAborted()
        const reached = (await sizeOf(partial)) ?? 0
        if (reached > furthest) [furthest, tries] = [reached, 1]
        if (!(error instanceof TransferError) || tries === MAX_FRUITLESS_TRIES) throw error
        await sleep(FIRST_RETRY_MS * 2 ** (tries - 1), undefined, { signal })
      }
    }
    signal.throwIfAborted()
    await rename(partial, this.#blob(file))
  }

  async #resume (client: HubClient, file: RemoteFile, signal: AbortSignal, onProgress: Progress): Promise<void> {
    const handle = await open(this.#partial(file), 'a')
    try {
      let bytes = (await handle.stat()).size
      if (bytes < file.bytes) {
        const { start, body } = await client.read(file, bytes, signal)
        if (start !== bytes) await handle.truncate((bytes = start))
        for await (const chunk of body) {
          await handle.appendFile(chunk)
          bytes += chunk.length
          if (bytes > file.bytes) break
          onProgress(bytes)
        }
      }
      if (bytes < file.bytes) throw new TransferError(`The download of ${file.name} ended early. Run again to resume`)
      await handle.sync()
    } catch (error) {
      // fetch reports a broken body as a TypeError.
      if (!(error instanceof TypeError)) throw error
      throw new TransferError(`The download of ${file.name} broke off: ${messageOf(error)}. Run again to resume`)
    } finally {
      await handle.close()
    }
  }
}
