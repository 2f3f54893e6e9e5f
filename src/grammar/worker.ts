// A thread that compiles grammars and follows replies through them.
import { type MessagePort, parentPort, workerData } from 'node:worker_threads'
import { type CompiledGrammar, Compiler, type Matcher } from './compiler.ts'
import { GrammarError, type GrammarSpec, Unenforceable } from './types.ts'

export type Question =
  | { kind: 'compile', grammar: number, spec: string }
  | { kind: 'advance', grammar: number, matcher: number, bytes: Uint8Array }
export type Notice = { kind: 'close', matcher: number } | { kind: 'drop', grammar: number }
/** Answers come in the order of their questions. Any fault but the grammar's ends the thread. */
export type Answer = { mask: Uint32Array, forcedTokens?: number[], milliseconds?: number } | { refusal: string, isUnenforceable: boolean }

const WARM_UP: GrammarSpec = { before: '', after: '', body: { type: 'json', schema: { properties: { a: { type: ['string', 'number'] } } } } }

const port = parentPort as MessagePort
const compiler = new Compiler(workerData)
const grammars = new Map<number, CompiledGrammar>()
const matchers = new Map<number, Matcher>()

async function compile (id: number, spec: GrammarSpec): Promise<Answer> {
  try {
    const grammar = await compiler.compile(spec)
    grammars.set(id, grammar)
    const matcher = await grammar.start()
    const mask = await matcher.advance(new Uint8Array())
    matcher.dispose()
    return { mask, milliseconds: grammar.milliseconds }
  } catch (error) {
    if (error instanceof GrammarError) return { refusal: error.message, isUnenforceable: error instanceof Unenforceable }
    throw error
  }
}

async function answer (question: Question): Promise<Answer> {
  if (question.kind === 'compile') return await compile(question.grammar, JSON.parse(question.spec))
  const matcher = matchers.get(question.matcher) ?? await (grammars.get(question.grammar) as CompiledGrammar).start()
  matchers.set(question.matcher, matcher)
  return { mask: await matcher.advance(question.bytes), forcedTokens: matcher.forcedTokens() }
}

function dispose<T extends { dispose: () => void }> (all: Map<number, T>, id: number): void {
  all.get(id)?.dispose()
  all.delete(id)
}

// Once XGrammar has loaded, its promises are all settled ones, so each message is done before the next begins.
await compile(0, WARM_UP)
port.postMessage('started')
port.on('message', async (message: Question | Notice) => {
  if (message.kind === 'close') return dispose(matchers, message.matcher)
  if (message.kind === 'drop') return dispose(grammars, message.grammar)
  const result = await answer(message)
  port.postMessage(result, 'mask' in result ? [result.mask.buffer as ArrayBuffer] : [])
})
