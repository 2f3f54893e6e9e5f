import { stat } from 'node:fs/promises'
import { InputError } from '../../input-error.ts'
import { FairSemaphore } from '../../memory/fair-semaphore.ts'
import { Client, RequestError, type Endpoint } from '../client.ts'
import { itemFailure } from '../failure.ts'
import { withProgress, type Tick } from '../progress.ts'
import { folderSource } from './folder.ts'
import type { Item, Source } from './item.ts'
import { bodyFor, readSchema, type RequestOptions } from './request.ts'
import { requestFileSource } from './request-file.ts'
import { nameOf, ResultFile, versionOf, type Result } from './result-file.ts'
import { Tally } from './tally.ts'

export interface BatchOptions extends Omit<RequestOptions, 'schema'> {
  input: string
  out: string
  prompt?: string
  /** A file's path. */
  schema?: string
  concurrency?: number
  /** Called once the input and output are checked, since it may load a model. */
  serve: () => Promise<Endpoint>
  progress?: NodeJS.WritableStream
}

/** For a server that does not say how many sequences it runs at once. */
const USUAL_SEQUENCES = 64
/** The requests beyond those wait at the server, with their pictures decoded, so that no slot stands empty. */
const REQUESTS_PER_SEQUENCE = 1.25
const BYTES_IN_FLIGHT = 128 * 2 ** 20

export async function runBatch (options: BatchOptions): Promise<Tally> {
  const { prompt, maxTokens, temperature, extraBody, model } = options
  const schema = options.schema === undefined ? undefined : await readSchema(options.schema)
  const request = { maxTokens, temperature, schema, extraBody }
  const source = await openSource(options)
  return ResultFile.use(options.out, async (results) => {
    const client = await Client.connect({ ...await options.serve(), model })
    const { url, fingerprint, ...names } = client.server
    await results.resume({ model: fingerprint ?? names, options: { prompt, ...request } })
    const tally = new Tally(source.skipped)
    const concurrency = options.concurrency ?? Math.ceil((client.card?.max_sequences ?? USUAL_SEQUENCES) * REQUESTS_PER_SEQUENCE)
    await withProgress(options.progress, 'Asking', source.count, (tick) => {
      const job = { client, results, tally, tick, request: { ...request, model }, seen: new Set<string>() }
      return inParallel(source.items, concurrency, (item) => settle(job, item))
    })
    return tally
  })
}

async function openSource ({ input, prompt }: BatchOptions): Promise<Source> {
  const found = await stat(input).catch(({ code }: NodeJS.ErrnoException) => {
    throw new InputError(`${input} cannot be read (${code})`)
  })
  if (found.isDirectory()) {
    if (prompt === undefined) throw new InputError(`${input} is a folder. Say what to ask of each file with --prompt`)
    return folderSource(input, prompt)
  }
  if (!found.isFile()) throw new InputError(`${input} is neither a folder nor a regular file`)
  if (prompt !== undefined) throw new InputError(`--prompt goes with a folder, and ${input} is a file`)
  return requestFileSource(input)
}

/** Reads no item before there is room for it. After an error, those in flight are still finished and kept. */
async function inParallel (items: AsyncIterable<Item>, most: number, work: (item: Item) => Promise<void>): Promise<void> {
  // An item counts as at least its even share of the bytes, so one limit bounds both their number and their size.
  const share = Math.floor(BYTES_IN_FLIGHT / most)
  const room = new FairSemaphore(share * most)
  const failure = new AbortController()
  try {
    for await (const item of items) {
      const release = await room.claim(Math.max(item.bytes, share), { signal: failure.signal })
      work(item).catch((error) => failure.abort(error)).finally(release)
    }
  } finally {
    await room.claim(Infinity)
  }
  failure.signal.throwIfAborted()
}

interface Job { client: Client, results: ResultFile, tally: Tally, tick: Tick, request: RequestOptions, seen: Set<string> }

async function settle ({ client, results, tally, tick, request, seen }: Job, item: Item): Promise<void> {
  const name = item.id === null ? '' : nameOf(item.id)
  const isRepeat = name !== '' && seen.has(name)
  seen.add(name)
  let version
  let result: Result
  try {
    if (isRepeat) throw new InputError(`${item.place} repeats the custom_id ${JSON.stringify(item.id)}`)
    const asked = await item.request()
    version = versionOf(item.id, asked.content)
    if (results.has(name, version)) {
      tally.kept++
      return tick()
    }
    result = { response: await client.send(asked.route, bodyFor(asked, request, client.server.model)) }
  } catch (error) {
    const message = itemFailure(error)
    const sent = error instanceof RequestError ? error : undefined
    if (sent && (sent.transient || sent.status === 401) && !await client.isUp()) {
      throw new Error(`${client.server.url} has stopped answering (${message}). Run the same command again to resume`)
    }
    result = { response: sent?.reply, error: { code: sent ? 'request_failed' : 'invalid_item', message } }
  }
  results.add(isRepeat ? null : item.id, version, result)
  tally.count(item, result)
  tick(result.error !== undefined)
}
