// Runs the decoders that are JavaScript or WebAssembly on threads, which are ended to stop them.
import { once } from 'node:events'
import type { Worker } from 'node:worker_threads'
import { FairSemaphore } from '../../memory/fair-semaphore.ts'
import { startWorker } from '../../threads/thread.ts'
import { detailOf, outOfMemory, type Refuse, refuseSlow, saysOutOfMemory } from '../errors.ts'
import { CORES, type Job } from '../job.ts'
import { KEPT_HEAP_BYTES, PAGE_TIME_LIMIT_SECONDS, WORKER_BYTES, WORKERS } from '../limits.ts'
import type { MediaFile } from '../types.ts'
import type { Answer, Call, OpenFiles } from './protocol.ts'

/** For one file. */
export const PARALLEL_WORKERS = Math.min(CORES, WORKERS)
const IDLE_MS = 30_000
/** Long enough for a document's next page to come. */
const IDLE_MS_IF_LARGE = 50

interface Thread {
  worker: Worker
  file?: WeakRef<Uint8Array>
  heldBytes: number
  retirement?: NodeJS.Timeout
}

const slots = new FairSemaphore(WORKERS)
const idle = new Set<Thread>()

function start (): Thread {
  const worker = startWorker(new URL('./main', import.meta.url), { env: {} })
  const thread = { worker, heldBytes: 0 }
  worker.on('error', () => idle.delete(thread))
  return thread
}

async function end (thread: Thread): Promise<void> {
  idle.delete(thread)
  clearTimeout(thread.retirement)
  await thread.worker.terminate()
}

/** Prefers a thread that has the file open, then the one last used, whose code is warm. */
function take (data: Uint8Array, heapBytes: number): Thread {
  const thread = [...idle].find(({ file }) => file?.deref() === data) ?? [...idle].at(-1)
  if (thread === undefined) return start()
  idle.delete(thread)
  clearTimeout(thread.retirement)
  thread.worker.ref()
  if (thread.heldBytes <= Math.max(KEPT_HEAP_BYTES, heapBytes + data.length)) return thread
  end(thread)
  return start()
}

function rest (thread: Thread): void {
  idle.add(thread)
  thread.worker.unref()
  thread.retirement = setTimeout(end, thread.heldBytes > KEPT_HEAP_BYTES ? IDLE_MS_IF_LARGE : IDLE_MS, thread).unref()
}

export async function endIdleWorkers (): Promise<void> {
  await Promise.all([...idle].map(end))
}

async function ask (thread: Thread, { data }: MediaFile, call: Call, job: Job): Promise<Answer | undefined> {
  let copy: Uint8Array<ArrayBuffer> | undefined
  if (thread.file?.deref() !== data) {
    copy = new Uint8Array(data.length)
    await job.inSlices(data, (slice, offset) => copy?.set(slice, offset))
    thread.file = new WeakRef(data)
  }
  job.signal?.throwIfAborted()
  const waiting = new AbortController()
  const stop = (): void => waiting.abort()
  const timer = setTimeout(stop, PAGE_TIME_LIMIT_SECONDS * 1000)
  job.signal?.addEventListener('abort', stop)
  try {
    thread.worker.postMessage({ ...call, data: copy }, copy === undefined ? [] : [copy.buffer])
    return (await once(thread.worker, 'message', waiting))[0] as Answer
  } catch (error) {
    job.signal?.throwIfAborted()
    if (!waiting.signal.aborted) throw error
  } finally {
    clearTimeout(timer)
    job.signal?.removeEventListener('abort', stop)
  }
}

/** The decoder needed a larger heap than it was given. */
export class HeapOutgrown extends Error {}

/** What one worker takes, for its caller to borrow. */
export const workerBytes = ({ data }: MediaFile, heapBytes: number): number => WORKER_BYTES + data.length + heapBytes

type Method<File, Name extends keyof File> = File[Name] extends (argument: infer Argument) => infer Result
  ? { argument: Argument, result: Result }
  : never

/** A file as workers see it. */
export class FileInWorker<Format extends keyof OpenFiles> {
  readonly #format: Format
  readonly #file: MediaFile
  readonly #refuse: Refuse
  readonly #job: Job

  constructor (format: Format, file: MediaFile, refuse: Refuse, job: Job) {
    this.#format = format
    this.#file = file
    this.#refuse = refuse
    this.#job = job
  }

  async call<Name extends keyof OpenFiles[Format] & string> (
    method: Name,
    argument: Method<OpenFiles[Format], Name>['argument'],
    heapBytes: number
  ): Promise<Method<OpenFiles[Format], Name>['result']> {
    const [file, job] = [this.#file, this.#job]
    const answer = await slots.run(1, job, async () => {
      const thread = take(file.data, heapBytes)
      let answer: Answer | undefined
      try {
        return (answer = await ask(thread, file, { format: this.#format, method, argument, heapBytes }, job))
      } finally {
        if (answer !== undefined && 'result' in answer) rest(Object.assign(thread, { heldBytes: answer.heldBytes }))
        else await end(thread)
      }
    })
    if (answer === undefined) refuseSlow(file, PAGE_TIME_LIMIT_SECONDS)
    if ('result' in answer) return answer.result
    if (answer.failure === 'outgrew') throw new HeapOutgrown()
    if (answer.failure === 'refused') return this.#refuse(file, answer.message)
    if (saysOutOfMemory(answer.message)) throw outOfMemory(file)
    return this.#refuse(file, `is damaged, cut short or of a kind that cannot be read (${detailOf(answer.message)})`)
  }
}
