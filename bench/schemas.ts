// How many of a folder's JSON Schemas are enforced, whether every answer is valid, and what compiling and masks cost:
//   node --import tsx bench/schemas.ts --tokenizer CHECKPOINT [--every N] [--answers N] FOLDER...
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { parseArgs } from 'node:util'
import { readModelConfig } from '../src/checkpoint/model-config.ts'
import { readTokenizerDefinition } from '../src/checkpoint/tokenizer-config.ts'
import { Compiler } from '../src/grammar/compiler.ts'
import { GrammarError } from '../src/grammar/types.ts'
import { TokenTable } from '../src/tokenizer/token-table.ts'
import { seededRandom, validatorOf, wander } from '../test/grammar/wander.ts'

const { values, positionals: folders } = parseArgs({
  allowPositionals: true,
  options: { tokenizer: { type: 'string', default: 'models/demo' }, every: { type: 'string', default: '1' }, answers: { type: 'string', default: '3' } }
})
const definition = await readTokenizerDefinition(values.tokenizer, await readModelConfig(values.tokenizer))
const tokens = new TokenTable(definition, [])
const eos = definition.addedTokens.find(token => token.content === '<|im_end|>')?.id as number
const compiler = new Compiler({ ...tokens.allText(), eosTokens: [eos] })
const random = seededRandom(1)

function spread (times: number[]): string {
  times.sort((a, b) => a - b)
  return [0.5, 0.9, 0.99, 1].map(share => `p${100 * share} ${times[Math.ceil(share * times.length) - 1]?.toFixed(3)}`).join(', ')
}

for (const folder of folders) {
  const files = readdirSync(folder).sort().filter((_, index) => index % Number(values.every) === 0)
  const counts = { schemas: files.length, enforced: 0, valid: 0, invalid: 0, unfinished: 0, notReadByAjv: 0 }
  const refusals: Record<string, number> = {}
  const compileTimes: number[] = []
  const maskTimes: number[] = []
  for (const file of files) {
    const schema = JSON.parse(readFileSync(join(folder, file), 'utf8'))
    const began = performance.now()
    const grammar = await compiler.compile({ before: '', body: { type: 'json', schema }, after: '' }).catch((error: Error) => {
      if (!(error instanceof GrammarError)) throw error
      refusals[error.message] = (refusals[error.message] ?? 0) + 1
    })
    if (grammar === undefined) continue
    compileTimes.push(performance.now() - began)
    counts.enforced++
    const isValid = await validatorOf(schema).catch(() => { counts.notReadByAjv++ })
    for (let left = isValid === undefined ? 0 : Number(values.answers); left > 0; left--) {
      const text = await wander(grammar, { tokens, eos, random, onMask: time => maskTimes.push(time) })
      const outcome = text === undefined ? 'unfinished' : isValid(JSON.parse(text)) ? 'valid' : 'invalid'
      counts[outcome]++
      if (outcome === 'invalid') console.log(`${file}: ${text}`, isValid.errors)
    }
    grammar.dispose()
  }
  console.log(folder, counts, refusals, `\ncompile, ms: ${spread(compileTimes)}\nmask, ms: ${spread(maskTimes)}`)
  if (counts.invalid > 0) process.exitCode = 1
}
