// Grammars in XGrammar. Its calls block, and a failure aborts its memory, so this runs in a worker.
import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname } from 'node:path'
import { LRUCache } from 'lru-cache'
import { alphabetOf } from './alphabet.ts'
import { writeEbnf } from './ebnf.ts'
import { addTokens, type Shape, TokenClasses } from './token-classes.ts'
import { translate } from './translate.ts'
import { type GrammarSpec, tooComplex, type Vocabulary } from './types.ts'

interface Disposable {
  dispose: () => void
}

interface NativeMatcher extends Disposable {
  _acceptString: (bytes: Uint8Array) => boolean
  findJumpForwardString: () => string
  getNextTokenBitmask: () => Promise<Int32Array>
}

/** The part of the package that we use. Its own declarations do not resolve as a Node module, and lack byte strings. */
interface XGrammar {
  TokenizerInfo: { createTokenizerInfo: (tokens: Uint8Array[], type: 'raw', space: false, size: number, stop: number[]) => Promise<Disposable> }
  GrammarCompiler: {
    createGrammarCompiler: (tokens: Disposable, cache: false) => Promise<Disposable & { compileGrammar: (ebnf: string) => Promise<Disposable> }>
  }
  GrammarMatcher: { createGrammarMatcher: (grammar: Disposable) => Promise<NativeMatcher> }
}

/** Trying a shape takes the engine about a fifth of a microsecond. */
const MAX_COST = 15_000_000
const CACHED_MASKS = 256
const MOST_FORCED_TOKENS = 8

/** The package is CommonJS, but says that it is a module, so Node cannot load it. */
function loadXGrammar (): XGrammar {
  const require = createRequire(import.meta.url)
  const file = require.resolve('@mlc-ai/web-xgrammar')
  const exports = {}
  // eslint-disable-next-line no-new-func -- code from node:vm could not use import(), as this does
  const run = new Function('exports', 'module', 'require', '__filename', '__dirname', readFileSync(file, 'utf8'))
  run(exports, { exports }, require, file, dirname(file))
  return exports as XGrammar
}

export interface Matcher extends Disposable {
  /** Takes the reply's next bytes, and gives the tokens that may follow them. */
  advance: (bytes: Uint8Array) => Promise<Uint32Array>
  /** The first tokens of any text that must come next. */
  forcedTokens: () => number[]
}

export interface CompiledGrammar extends Disposable {
  /** What compiling it again would take, with the vocabulary's shapes at hand. */
  milliseconds: number
  start: () => Promise<Matcher>
}

export class Compiler {
  readonly #xgrammar = loadXGrammar()
  readonly #tokens: TokenClasses
  readonly #eosTokens: readonly number[]
  /** By grammar and allowed shapes. A reply comes back to the same few states again and again. */
  readonly #masks = new LRUCache<string, Uint32Array>({ max: CACHED_MASKS })
  #compiled = 0

  constructor (vocabulary: Vocabulary) {
    this.#tokens = new TokenClasses(vocabulary)
    this.#eosTokens = vocabulary.eosTokens
  }

  async compile (spec: GrammarSpec): Promise<CompiledGrammar> {
    const { TokenizerInfo, GrammarCompiler, GrammarMatcher } = this.#xgrammar
    const began = performance.now()
    const rules = translate(spec)
    const translated = performance.now()
    const alphabet = alphabetOf(rules, this.#tokens)
    if (alphabet.cost > MAX_COST) throw tooComplex()
    const partitioned = performance.now()
    const shapes: Shape[] = [{ spelling: '', tokens: this.#eosTokens }, ...alphabet.shapes]

    const spellings = shapes.map(({ spelling }) => Buffer.from(spelling, 'latin1'))
    const tokenizer = await TokenizerInfo.createTokenizerInfo(spellings, 'raw', false, shapes.length, [0])
    const compiler = await GrammarCompiler.createGrammarCompiler(tokenizer, false)
    const grammar = await compiler.compileGrammar(writeEbnf(rules, alphabet))
    compiler.dispose()
    tokenizer.dispose()
    const id = ++this.#compiled
    return {
      milliseconds: translated - began + performance.now() - partitioned,
      dispose: () => grammar.dispose(),
      start: async () => this.#matcher(await GrammarMatcher.createGrammarMatcher(grammar), shapes, id)
    }
  }

  #matcher (native: NativeMatcher, shapes: readonly Shape[], grammar: number): Matcher {
    let forced = Buffer.alloc(0)
    return {
      dispose: () => native.dispose(),
      forcedTokens: () => {
        if (forced.length === 0) forced = Buffer.from(native.findJumpForwardString())
        return this.#tokens.likelyTokens(forced, MOST_FORCED_TOKENS)
      },
      advance: async bytes => {
        forced = forced.subarray(bytes.length)
        if (!native._acceptString(bytes)) throw new Error('a token that the mask allowed does not fit the grammar')
        const allowed = await native.getNextTokenBitmask()
        const key = `${grammar} ${Buffer.from(allowed.buffer).toString('latin1')}`
        const mask = this.#masks.get(key) ?? this.#tokensOf(allowed, shapes)
        this.#masks.set(key, mask)
        return mask.slice()
      }
    }
  }

  #tokensOf (allowed: Int32Array, shapes: readonly Shape[]): Uint32Array {
    const mask = new Uint32Array(this.#tokens.maskWords)
    for (let word = 0; word < allowed.length; word++) {
      for (let bits = allowed[word]!; bits !== 0; bits &= bits - 1) {
        addTokens(mask, shapes[32 * word + 31 - Math.clz32(bits & -bits)]?.tokens ?? [])
      }
    }
    return mask
  }
}
