// The sum that docs/operations.md gives for the host's memory, and that bench/flood.ts holds the server to.
import type { EngineInfo } from '../engine/types.ts'
import { MAX_WORKING_BYTES } from '../media/limits.ts'
import { PARTS } from '../memory/budget.ts'
import { MIB } from './settings.ts'

/** Node, the tokenizer, the threads for grammars, templates and documents, their caches, and garbage. */
const RUNTIME_BYTES = 1280 * MIB

/** `withHugeFiles` allows for the one file at a time whose decoding needs more than the budget lends. */
export function memoryBound (engine: EngineInfo, budgetBytes: number, withHugeFiles = true): number {
  const modelBytes = engine.device === 'cpu' ? engine.weightBytes + engine.kvBytes + engine.scratchBytes : 0
  const excessBytes = withHugeFiles ? Math.max(0, MAX_WORKING_BYTES - budgetBytes * PARTS.largeLoans) : 0
  return modelBytes + RUNTIME_BYTES + budgetBytes + excessBytes
}
