// OpenAI's batch output, which is also what a run resumes from. A line's id holds three digests: of the model, of the
// options and of the item's content. So the file alone tells which results still hold.
import { createHash, randomBytes } from 'node:crypto'
import { appendFileSync, closeSync, openSync } from 'node:fs'
import { appendFile, mkdir, realpath, stat } from 'node:fs/promises'
import { dirname } from 'node:path'
import { InputError } from '../../input-error.ts'
import type { HttpReply } from '../client.ts'
import { digestOf } from '../input/digest.ts'
import { jsonIn } from '../input/text.ts'
import { linesOf } from '../input/lines.ts'
import { withLock } from '../lock.ts'
import { writeWhole } from '../output.ts'
import type { Item } from './item.ts'

const LINE_START = '{"id":"batch_req_'
const ID = /^batch_req_([\da-f]{16})([\da-f]{24})$/

export interface Result { response?: HttpReply, error?: { code: string, message: string } }
export interface Provenance { model: unknown, options: unknown }

interface Line { name: string | undefined, stamp: string, version: string, failed: boolean, ended: boolean }

/** Both are short, since one of each stays in memory for every item. */
export const nameOf = (id: string | number): string => shortDigest(String(id))
export const versionOf = (id: Item['id'], content: Buffer): string => shortDigest(JSON.stringify(id), content)

function shortDigest (text: string, bytes: Buffer | string = ''): string {
  return createHash('sha256').update(text).update(bytes).digest().toString('latin1', 0, 12)
}

export class ResultFile {
  readonly #path: string
  #stamp = ''
  #descriptor = -1
  /** By name, the version in the file's last line for that item. */
  readonly #versions = new Map<string, string>()
  /** The digests of model and options in the results that it holds. */
  readonly #stamps = new Set<string>()
  #isTidy = true
  #hasStaleLines = false

  private constructor (path: string) {
    this.#path = path
  }

  /** Holds the file against other runs, having checked that it is a file of results. */
  static async use<T> (given: string, work: (file: ResultFile) => Promise<T>): Promise<T> {
    if ((await stat(given).catch(() => undefined))?.isFile() === false) {
      throw new InputError(`${given} is not a regular file. Give --out a name such as results.jsonl`)
    }
    await mkdir(dirname(given), { recursive: true })
    await appendFile(given, '')
    const file = new ResultFile(await realpath(given))
    return withLock(file.#path, async () => {
      await file.#read()
      return work(file).finally(() => file.#close())
    })
  }

  /** Drops the lines of failed items, which are tried again, and any that a kill cut short. */
  async resume (provenance: Provenance): Promise<void> {
    const [model = '', options] = [provenance.model, provenance.options].map((part) => digestOf(part).slice(0, 8))
    this.#stamp = model + options
    const other = [...this.#stamps].find((stamp) => stamp !== this.#stamp)
    if (other !== undefined) {
      const cause = other.startsWith(model) ? 'another prompt, schema or request option' : 'another model, or other weights'
      throw new InputError(`${this.#path} holds results made with ${cause}. Choose another --out`)
    }
    if (!this.#isTidy) await this.#keepLatest((line) => !line.failed)
    this.#descriptor = openSync(this.#path, 'a')
  }

  has (name: string, version: string): boolean {
    return this.#versions.get(name) === version
  }

  /** One write for a line, before the next item starts. A failure gets a version that no content has. */
  add (id: Item['id'], version: string | undefined, { response, error }: Result): void {
    const tail = version === undefined || error ? randomBytes(12) : Buffer.from(version, 'latin1')
    appendFileSync(this.#descriptor, JSON.stringify({
      id: `batch_req_${this.#stamp}${tail.toString('hex')}`,
      custom_id: id,
      response: response ? { status_code: response.status, request_id: response.requestId ?? '', body: response.body } : null,
      error: error ?? null
    }) + '\n')
    if (id === null || !this.#versions.has(nameOf(id))) return
    this.#versions.set(nameOf(id), tail.toString('latin1'))
    this.#hasStaleLines = true
  }

  async #read (): Promise<void> {
    for await (const [line] of this.#lines()) {
      if (line?.name === undefined || line.failed || !line.ended || this.#versions.has(line.name)) this.#isTidy = false
      if (line?.name === undefined) continue
      if (!line.failed) this.#stamps.add(line.stamp)
      this.#versions.set(line.name, line.version)
    }
  }

  async #close (): Promise<void> {
    if (this.#descriptor >= 0) closeSync(this.#descriptor)
    if (this.#hasStaleLines) await this.#keepLatest(() => true)
  }

  async #keepLatest (wanted: (line: Line) => boolean): Promise<void> {
    const [lines, versions] = [this.#lines(), this.#versions]
    async function * kept (): AsyncGenerator<string> {
      for await (const [line, text] of lines) {
        if (line && wanted(line) && (versions.get(line.name ?? '') ?? line.version) === line.version) yield `${text}\n`
      }
    }
    await writeWhole(this.#path, kept(), (await stat(this.#path)).mode)
  }

  /** A line that is blank or cut short is undefined. Any other that is not ours means that the file is not. */
  async * #lines (): AsyncGenerator<[Line | undefined, string]> {
    for await (const { number, bytes } of linesOf(this.#path)) {
      // After a power cut, the end of a file may read as zeros.
      const text = bytes.toString().replaceAll('\0', '').trim()
      const value = jsonIn(text)
      const [, stamp = '', version] = ID.exec(value?.id) ?? []
      if (version !== undefined) {
        const name = value.custom_id == null ? undefined : nameOf(value.custom_id)
        const [failed, ended] = [value.error != null, bytes.at(-1) === 0x0a]
        yield [{ name, stamp, failed, ended, version: Buffer.from(version, 'hex').toString('latin1') }, text]
      } else if (value === undefined && LINE_START.startsWith(text.slice(0, LINE_START.length))) {
        yield [undefined, text]
      } else {
        throw new InputError(`${this.#path}, line ${number} is no result of this command. Choose another --out`)
      }
    }
  }
}
