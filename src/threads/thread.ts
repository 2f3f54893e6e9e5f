import { extname } from 'node:path'
import { Worker, type WorkerOptions } from 'node:worker_threads'

export const MAX_THREAD_SECONDS = 20
const RESOURCE_LIMITS = { maxOldGenerationSizeMb: 192, maxYoungGenerationSizeMb: 8 }

/** A question took more time or memory than a thread may. The thread has stopped. */
export class Overrun extends Error {}

/** `module` has no extension. */
export function startWorker (module: URL, given: WorkerOptions = {}): Worker {
  const options = { ...given, execArgv: [] }
  const entry = `${module}${extname(import.meta.url)}`
  if (entry.endsWith('.js')) return new Worker(new URL(entry), options)
  // Run from the sources, a thread does not inherit tsx.
  const tsx = JSON.stringify(import.meta.resolve('tsx/esm/api'))
  return new Worker(`import(${tsx}).then(tsx => tsx.register()).then(() => import(${JSON.stringify(entry)}))`, { ...options, eval: true })
}

/** A worker that sends one message once it has started, and then answers questions in order. An idle one does not keep the process alive. */
export class Thread<Question, Answer, Notice = never> {
  /** Why it has stopped. */
  failure: Error | undefined
  readonly #worker: Worker
  readonly #waiting: Array<{ resolve: (answer: Answer) => void, reject: (error: Error) => void }> = []
  #watchdog: NodeJS.Timeout | undefined

  constructor (module: URL, workerData: unknown) {
    this.#worker = startWorker(module, { workerData, resourceLimits: RESOURCE_LIMITS })
      .on('message', (answer: Answer) => this.#watchdog === undefined ? this.#watch() : this.#hear(answer))
      .on('error', (error: NodeJS.ErrnoException) => this.stop(error.code === 'ERR_WORKER_OUT_OF_MEMORY' ? new Overrun() : error))
    this.#worker.unref()
  }

  ask (question: Question): Promise<Answer> {
    return new Promise((resolve, reject) => {
      if (this.failure !== undefined) throw this.failure
      this.#worker.postMessage(question)
      if (this.#waiting.push({ resolve, reject }) > 1) return
      this.#watchdog?.refresh()
      this.#worker.ref()
    })
  }

  tell (notice: Notice): void {
    this.#worker.postMessage(notice)
  }

  async stop (reason = new Error('The model was closed')): Promise<void> {
    this.failure ??= reason
    clearTimeout(this.#watchdog)
    for (const { reject } of this.#waiting.splice(0)) reject(reason)
    await this.#worker.terminate()
  }

  #watch (): void {
    this.#watchdog = setTimeout(() => this.#waiting.length > 0 && this.stop(new Overrun()), MAX_THREAD_SECONDS * 1000).unref()
  }

  #hear (answer: Answer): void {
    this.#waiting.shift()?.resolve(answer)
    if (this.#waiting.length === 0) this.#worker.unref()
    else this.#watchdog?.refresh()
  }
}
