// Compiles and caches grammars, off the event loop and out of each other's way.
//
// A compiled grammar cannot leave its thread, and compiling blocks that thread. So a new one is compiled on a thread that
// no reply is using. If that was quick, it is compiled again on the shared thread, where most replies' masks are made.
import { createHash } from 'node:crypto'
import { EventEmitter, once } from 'node:events'
import { LRUCache } from 'lru-cache'
import { MAX_THREAD_SECONDS, Overrun, Thread } from '../threads/thread.ts'
import { GrammarError, type GrammarSpec, Unenforceable, type Vocabulary } from './types.ts'
import type { Answer, Notice, Question } from './worker.ts'

const MAX_SPEC_MIB = 1
const CACHED_GRAMMARS = 64
/** Besides the shared one. */
const MAX_THREADS = 4
/** How long the shared thread may be held up: as a rule, and to leave a thread free for compiling. */
const QUICK_MILLISECONDS = 40
const BEARABLE_MILLISECONDS = 300

/** Follows one reply. */
export interface Matcher {
  /** Takes the reply's next bytes, and gives the tokens that may follow them, and any that probably must. */
  advance: (bytes: Uint8Array) => Promise<{ mask: Uint32Array, forcedTokens?: number[] }>
  close: () => void
}

export interface Grammar {
  /** Shared, so it must not be changed. */
  firstMask: Uint32Array
  start: () => Matcher
  /** Call it once, after closing the matchers. */
  release: () => void
}

interface Host {
  thread: Thread<Question, Answer, Notice>
  /** Requests that are using its grammars. */
  users: number
  isCompiling: boolean
  /** Its compile has only just begun. */
  isSoonFree: boolean
}

interface Compiled {
  id: number
  host: Host
  firstMask: Uint32Array
  /** The requests that use it, and the cache. */
  holders: number
}

const isIdle = ({ users, isCompiling }: Host): boolean => users === 0 && !isCompiling

async function ask ({ thread }: Host, question: Question): Promise<Exclude<Answer, { refusal: string }>> {
  const answer = await thread.ask(question).catch(error => {
    throw error instanceof Overrun ? new GrammarError(`takes more than ${MAX_THREAD_SECONDS} s or too much memory to enforce`) : error
  })
  if ('refusal' in answer) throw new (answer.isUnenforceable ? Unenforceable : GrammarError)(answer.refusal)
  return answer
}

export class GrammarPool {
  readonly #vocabulary: () => Vocabulary
  readonly #cache = new LRUCache<string, Compiled>({ max: CACHED_GRAMMARS, dispose: compiled => this.#letGo(compiled) })
  readonly #compiling = new Map<string, Promise<unknown>>()
  readonly #changes = new EventEmitter().setMaxListeners(0)
  #hosts: Host[] = []
  #shared: Host | undefined
  #lastId = 0
  #isClosed = false

  constructor (vocabulary: () => Vocabulary) {
    this.#vocabulary = vocabulary
  }

  /** Starts the threads that the first grammar would otherwise wait for. */
  warmUp (): void {
    this.#sharedHost()
    this.#idleHost()
  }

  /** Rejects with GrammarError if the spec is at fault. Only equal scopes share a cached grammar. */
  async acquire (spec: GrammarSpec, scope: string, signal?: AbortSignal): Promise<Grammar> {
    const text = JSON.stringify(spec)
    if (text.length > MAX_SPEC_MIB * 2 ** 20) throw new GrammarError(`is larger than the limit of ${MAX_SPEC_MIB} MiB`)
    const key = createHash('sha256').update(text).digest('base64') + scope
    for (;;) {
      signal?.throwIfAborted()
      const cached = this.#cache.get(key)
      if (cached !== undefined && !cached.host.isCompiling && cached.host.thread.failure === undefined) return this.#lend(cached)
      const underWay = this.#compiling.get(key)
      const host = underWay === undefined ? this.#idleHost() : undefined
      if (host === undefined) {
        await (underWay ?? once(this.#changes, 'idle', { signal }))
        continue
      }
      // A caller's own rules may be ambiguous enough to make every mask slow.
      const compiling = this.#compile(host, text, spec.body.type !== 'grammar')
        .then(compiled => this.#cache.set(key, compiled))
        .finally(() => this.#compiling.delete(key))
      this.#compiling.set(key, compiling)
      // Its user takes it first, so that the next grammar is not compiled under it.
      await compiling.finally(() => setImmediate(() => this.#changes.emit('idle')))
    }
  }

  async close (): Promise<void> {
    this.#isClosed = true
    await Promise.all([this.#shared, ...this.#hosts].map(host => host?.thread.stop()))
  }

  #newHost (): Host {
    if (this.#isClosed) throw new Error('The model was closed')
    return { thread: new Thread(new URL('worker', import.meta.url), this.#vocabulary()), users: 0, isCompiling: false, isSoonFree: false }
  }

  #sharedHost (): Host {
    if (this.#shared === undefined || this.#shared.thread.failure !== undefined) this.#shared = this.#newHost()
    return this.#shared
  }

  /** The one that has gone longest without keeping a grammar. A quick compile is waited for, since a thread starts slowly. */
  #idleHost (): Host | undefined {
    this.#hosts = this.#hosts.filter(host => host.thread.failure === undefined)
    if (!this.#hosts.some(host => isIdle(host) || host.isSoonFree) && this.#hosts.length < MAX_THREADS) this.#hosts.push(this.#newHost())
    return this.#hosts.find(isIdle)
  }

  async #compile (host: Host, spec: string, mayShare: boolean): Promise<Compiled> {
    const id = ++this.#lastId
    host.isCompiling = host.isSoonFree = true
    const spare = setTimeout(() => {
      host.isSoonFree = false
      if (!this.#isClosed && this.#idleHost() !== undefined) this.#changes.emit('idle')
    }, BEARABLE_MILLISECONDS)
    try {
      const { mask: firstMask, milliseconds = 0 } = await ask(host, { kind: 'compile', grammar: id, spec })
      const isCrowded = this.#hosts.filter(other => other.users > 0).length >= MAX_THREADS - 2
      if (!mayShare || milliseconds > (isCrowded ? BEARABLE_MILLISECONDS : QUICK_MILLISECONDS)) {
        this.#hosts = [...this.#hosts.filter(other => other !== host), host]
        return { id, host, firstMask, holders: 1 }
      }
      host.thread.tell({ kind: 'drop', grammar: id })
      const shared = this.#sharedHost()
      await ask(shared, { kind: 'compile', grammar: id, spec })
      return { id, host: shared, firstMask, holders: 1 }
    } finally {
      clearTimeout(spare)
      host.isCompiling = host.isSoonFree = false
    }
  }

  #lend (compiled: Compiled): Grammar {
    const { id: grammar, host, firstMask } = compiled
    compiled.holders++
    host.users++
    return {
      firstMask,
      start: () => {
        const matcher = ++this.#lastId
        return {
          // A copy, since posting a view would copy all that it is a view of.
          advance: bytes => ask(host, { kind: 'advance', grammar, matcher, bytes: new Uint8Array(bytes) }),
          close: () => host.thread.tell({ kind: 'close', matcher })
        }
      },
      release: () => {
        this.#letGo(compiled)
        if (--host.users === 0) this.#changes.emit('idle')
      }
    }
  }

  #letGo (compiled: Compiled): void {
    if (--compiled.holders === 0) compiled.host.thread.tell({ kind: 'drop', grammar: compiled.id })
  }
}
