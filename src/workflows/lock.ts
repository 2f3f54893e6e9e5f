import lockfile from 'proper-lockfile'
import { InputError } from '../input-error.ts'

// A killed run leaves its lock behind, so the next one waits long enough to see it go stale.
const LOCK = { stale: 5000, update: 1000, retries: { retries: 14, factor: 1, minTimeout: 500 } }

/** Holds an existing file against other runs. */
export async function withLock<T> (path: string, work: () => Promise<T>): Promise<T> {
  const release = await lockfile.lock(path, LOCK).catch((error: NodeJS.ErrnoException) => {
    throw error.code === 'ELOCKED' ? new InputError(`Another run is writing to ${path}`) : error
  })
  return work().finally(release)
}
