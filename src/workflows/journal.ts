import { appendFileSync } from 'node:fs'
import { mkdir, open, type FileHandle } from 'node:fs/promises'
import { join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { InputError } from '../input-error.ts'
import { jsonIn } from './input/text.ts'
import { withLock } from './lock.ts'

export const JOURNAL_FILE = 'journal.jsonl'
/** Format 1 has the same lines, but its answers kept neither their tags' bounds nor, for curate, how they ended. */
const FORMAT_VERSION = 2

type Settings = Record<string, unknown>
interface Header { format_version: number, settings: Settings }
type Line = Partial<Header & { key: string, value: unknown }>

/** A value, with the header of the run that stored it. */
export interface Stored<T> extends Header {
  value: T
  /** The server now has a fingerprint, and this value was stored without one. */
  unverified: boolean
}

export interface JournalOptions {
  out: string
  /** Everything that could change a stored value. */
  settings: Settings
  /** The settings that may differ from the last run's. */
  free: string[]
}

/** Results that outlive a kill: each run adds a header with its settings, then a JSON line for each piece of work. */
export class Journal {
  readonly #file: FileHandle
  readonly #header: Header
  readonly #entries: Map<string, Stored<unknown>>

  private constructor (file: FileHandle, header: Header, entries: Map<string, Stored<unknown>>) {
    this.#file = file
    this.#header = header
    this.#entries = entries
  }

  /** Runs `work` with the folder's journal, holding the folder against other runs. */
  static async use<T> (options: JournalOptions, work: (journal: Journal) => Promise<T>): Promise<T> {
    const path = join(options.out, JOURNAL_FILE)
    await mkdir(options.out, { recursive: true })
    const file = await open(path, 'a+')
    return withLock(path, async () => {
      const entries = await readEntries(file, options)
      const header = { format_version: FORMAT_VERSION, settings: options.settings }
      // The newline ends a line that a kill may have cut short.
      await file.appendFile(`\n${JSON.stringify(header)}\n`)
      return work(new Journal(file, header, entries))
    }).finally(() => file.close())
  }

  /** The stored value if it `holds`, or else a computed one. A failure is not stored, so the next run tries again. */
  async remember<T> (
    key: string, compute: () => Promise<T>, holds: (stored: Stored<T>) => boolean = () => true
  ): Promise<Stored<T>> {
    const stored = this.#entries.get(key) as Stored<T> | undefined
    if (stored && holds(stored)) return stored
    const value = await compute()
    // Two workers may ask a judge the same thing at once. The first answer stands for both.
    if (this.#entries.get(key) === stored) {
      appendFileSync(this.#file.fd, JSON.stringify({ key, value }) + '\n')
      this.#entries.set(key, { ...this.#header, value, unverified: false })
    }
    return this.#entries.get(key) as Stored<T>
  }
}

async function readEntries (file: FileHandle, options: JournalOptions): Promise<Map<string, Stored<unknown>>> {
  const entries = new Map<string, Stored<unknown>>()
  const damaged = (): InputError =>
    new InputError(`${join(options.out, JOURNAL_FILE)} is damaged or comes from a newer release. Choose another --out`)
  let header: Header | undefined
  for await (const text of file.readLines({ start: 0, autoClose: false })) {
    // A line cut short reads as empty, and its work is done again.
    const { format_version: version, settings, key, value }: Line = jsonIn(text) ?? {}
    if (version !== undefined) {
      if (!(version <= FORMAT_VERSION && settings)) throw damaged()
      header = { format_version: version, settings }
    } else if (key !== undefined) {
      if (header === undefined) throw damaged()
      const unverified = header.settings.fingerprint !== options.settings.fingerprint
      entries.set(key, { ...header, value, unverified })
    }
  }
  if (header && entries.size > 0) checkSettings(header.settings, options)
  return entries
}

function checkSettings (before: Settings, { out, settings, free }: JournalOptions): void {
  const now = JSON.parse(JSON.stringify(settings)) as Settings
  const mayDiffer = before.fingerprint === undefined ? [...free, 'fingerprint'] : free
  const changed = Object.keys({ ...before, ...now })
    .filter((name) => !isDeepStrictEqual(before[name], now[name]) && !mayDiffer.includes(name))
  if (changed.length === 0) return
  const show = (value: unknown): string => JSON.stringify(value) ?? 'not set'
  const remedy = changed.join() === 'url' ? ', or add --server-moved if it is the same server' : ''
  throw new InputError([
    `${out} holds results made under other settings:`,
    ...changed.map((name) => `  ${name} was ${show(before[name])} and is now ${show(now[name])}`),
    ...changed.includes('fingerprint') ? ['The server has other weights, prompt, precision or defaults.'] : [],
    `Choose another --out${remedy}`
  ].join('\n'))
}
