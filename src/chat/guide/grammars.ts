import type { Grammar, GrammarPool } from '../../grammar/pool.ts'
import { GrammarError, type GrammarSpec, Unenforceable } from '../../grammar/types.ts'
import { InputError } from '../../input-error.ts'
import type { CheckedOptions } from '../options.ts'
import { CALL_FRAME } from '../reply/call-reader.ts'
import type { Dialect } from '../reply/tags.ts'
import { type Constraints, TAGGED_ANSWER_FRAME } from './guide.ts'

export type Grammars = Pick<Constraints, 'answer' | 'calls'>

/** A grammar's fault is the caller's, whether it shows when compiling or during the reply. */
export function asInputError (error: unknown, param: string): unknown {
  if (!(error instanceof GrammarError)) return error
  return new InputError(`${param} ${error.message}.`, { param, code: error instanceof Unenforceable ? 'unsupported_parameter' : 'invalid_value' })
}

export function releaseGrammars ({ answer, calls }: Partial<Grammars> = {}): void {
  answer?.release()
  calls?.grammar.release()
}

export async function acquireGrammars (pool: GrammarPool, options: CheckedOptions, dialect: Dialect): Promise<Grammars> {
  const { format, calls, cacheScope, signal, fields } = options
  const acquire = (spec: GrammarSpec, param: string): Promise<Grammar> =>
    pool.acquire(spec, cacheScope, signal).catch(error => { throw asInputError(error, param) })
  const frame = dialect.tags === 'swimbird' ? TAGGED_ANSWER_FRAME : { before: '', after: '' }
  const answer = format && await acquire({ ...frame, body: format }, fields.name('format'))
  if (calls === undefined) return { answer, calls }
  try {
    const tools = calls.tools.map(({ name, parameters, strict }) => ({ name, parameters, strict }))
    return { answer, calls: { ...calls, grammar: await acquire({ ...CALL_FRAME, body: { type: 'call', tools } }, fields.name('tools')) } }
  } catch (error) {
    answer?.release()
    throw error
  }
}
