import { addon, type NativeOptions, type NativeSession } from './addon.ts'
import type {
  Engine, EngineInfo, EngineRequest, EngineStats, ModelSpec, RequestHandle, RequestListener
} from './types.ts'

const PROGRESS_INTERVAL_MS = 100
const TOTALS = [
  'steps', 'preemptions', 'promptTokens', 'cachedPromptTokens', 'draftedTokens', 'acceptedTokens', 'imagesEncoded', 'imageCacheHits'
] as const

interface OpenRequest {
  /** Held so that the pixels outlive the engine's use of them. */
  request: EngineRequest
  listener: RequestListener
  /** Samples that the listener is still to hear of. */
  wanted: Set<number>
  /** Samples whose last event is still to come from the addon. */
  running: number
}

/** Routes the addon's events to each request's listener. */
export class NativeEngine implements Engine {
  info!: EngineInfo
  readonly failed: Promise<Error>
  readonly #session: NativeSession = new (addon().Session)(() => this.#deliverSoon())
  readonly #open = new Map<number, OpenRequest>()
  /** The open requests that keep the process alive. A paused one may have been abandoned. */
  readonly #unpaused = new Set<number>()
  readonly #halt = (status: number): void => this.#session.halt(status)
  #delivery: NodeJS.Immediate | undefined
  #uncounted: EngineStats | undefined
  #reportFailure!: (error: Error) => void
  #failure: Error | undefined
  #closing: Promise<void> | undefined
  #lastStats!: EngineStats
  #lastId = 0

  static async load (spec: ModelSpec, options: NativeOptions): Promise<NativeEngine> {
    const engine = new NativeEngine()
    const session = engine.#session
    const report = (): void => {
      const { loadedBytes, totalBytes } = session.progress()
      if (totalBytes > 0) options.onLoadProgress?.(loadedBytes, totalBytes)
    }
    const timer = setInterval(report, PROGRESS_INTERVAL_MS)
    // An exit waits for libuv's pool, and so would wait for the whole load.
    const abandon = (): void => { session.close() }
    process.once('exit', abandon)
    try {
      engine.info = { ...await session.load(spec, options), threads: options.threads }
      if (engine.info.device === 'cuda') process.once('exit', engine.#halt)
      report()
      return engine
    } catch (error) {
      abandon()
      throw error
    } finally {
      process.off('exit', abandon)
      clearInterval(timer)
    }
  }

  private constructor () {
    this.failed = new Promise(resolve => { this.#reportFailure = resolve })
  }

  submit (request: EngineRequest, listener: RequestListener): RequestHandle {
    if (this.#failure) throw this.#failure
    const id = ++this.#lastId
    this.#session.submit(id, request)
    const wanted = new Set(Array(request.samples).keys())
    this.#open.set(id, { request, listener, wanted, running: wanted.size })
    this.#keepAliveFor(id, true)
    const isLive = (sample?: number): boolean =>
      !this.#closing && (sample === undefined ? wanted.size > 0 : wanted.has(sample))
    const setPaused = (paused: boolean): void => {
      if (!isLive()) return
      this.#session.setPaused(id, paused)
      this.#keepAliveFor(id, !paused)
    }
    return {
      permit: (sample, permit) => { if (isLive(sample)) this.#session.permit(id, sample, permit) },
      cancel: sample => {
        if (isLive(sample)) this.#session.cancel(id, sample)
        if (sample === undefined) wanted.clear()
        else wanted.delete(sample)
      },
      pause: () => setPaused(true),
      resume: () => setPaused(false)
    }
  }

  stats (): EngineStats {
    if (this.#closing) return this.#lastStats
    const stats = this.#session.stats()
    for (const total of TOTALS) stats[total] -= this.#uncounted?.[total] ?? 0
    return stats
  }

  /** Leaves the work so far, such as a warm-up, out of the totals. */
  resetTotals (): void {
    this.#uncounted = this.#session.stats()
  }

  close (): Promise<void> {
    this.#lastStats = { ...this.stats(), waiting: 0, running: 0, kvPagesUsed: 0, kvPagesCached: 0, secondsInStep: 0 }
    process.off('exit', this.#halt)
    this.#closing ??= this.#session.close().then(() => this.#endAll(new Error('The engine is closed')))
    return this.#closing
  }

  #keepAliveFor (id: number, keep: boolean): void {
    if (keep) this.#unpaused.add(id)
    else this.#unpaused.delete(id)
    this.#session.keepAlive(this.#unpaused.size > 0)
  }

  /** One batch in each turn of the event loop. The addon's calls alone could follow each other without a break. */
  #deliverSoon (): void {
    this.#delivery ??= setImmediate(() => {
      this.#delivery = undefined
      if (!this.#closing) this.#deliver()
    })
  }

  #deliver (): void {
    const { numbers, steps, more, failure } = this.#session.takeEvents()
    if (more) this.#deliverSoon()
    for (let at = 0; at < numbers.length; at += 3) {
      const [id, sample, token] = [numbers[at]!, numbers[at + 1]!, numbers[at + 2]!]
      const step = token < 0 ? undefined : steps[at / 3] ?? { token }
      const open = this.#open.get(id)!
      const isWanted = open.wanted.has(sample)
      if (step === undefined || step.finish) {
        open.wanted.delete(sample)
        if (--open.running === 0) this.#forget(id)
      }
      if (step && isWanted) open.listener.onStep(sample, step)
    }
    if (failure === undefined) return
    this.#failure = new Error(`The engine has stopped: ${failure}`)
    this.#endAll(this.#failure)
    this.#reportFailure(this.#failure)
  }

  #forget (id: number): void {
    this.#open.delete(id)
    this.#keepAliveFor(id, false)
  }

  #endAll (error: Error): void {
    for (const [id, { listener, wanted }] of this.#open) {
      this.#forget(id)
      const isWanted = wanted.size > 0
      wanted.clear()
      if (isWanted) listener.onError(error)
    }
  }
}
