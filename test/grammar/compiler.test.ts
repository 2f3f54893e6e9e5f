import assert from 'node:assert/strict'
import fc from 'fast-check'
import t from 'tap'
import { z } from 'zod'
import { readCheckpoint } from '../../src/checkpoint/checkpoint.ts'
import { Compiler } from '../../src/grammar/compiler.ts'
import { TextTokenizer } from '../../src/tokenizer/text-tokenizer.ts'
import { TokenTable } from '../../src/tokenizer/token-table.ts'
import { CHECKPOINT } from '../checkpoint/copies.ts'
import { PATTERNS, schemas } from './schemas.ts'
import { allows, seededRandom, validatorOf, wander } from './wander.ts'

const { tokenizer: definition, spec: { eosTokens: [eos] } } = await readCheckpoint(CHECKPOINT)
const tokenizer = new TextTokenizer(definition)
const tokens = new TokenTable(definition, [])
const compiler = new Compiler({ ...tokens.allText(), eosTokens: [eos] })
const compile = body => compiler.compile({ before: '', body, after: '' })
const json = schema => compile({ type: 'json', schema })
const walker = { tokens, eos, random: seededRandom(1) }

/** Whether a model may write the text in the tokenizer's own tokens. */
async function admits (grammar, text) {
  const matcher = await grammar.start()
  let bytes = Buffer.alloc(0)
  try {
    for (const token of [...await tokenizer.encode(text), eos]) {
      if (!allows(await matcher.advance(bytes), token)) return false
      bytes = tokens.textBytesOf(token)
    }
    return true
  } finally {
    matcher.dispose()
  }
}

async function sorts (t, grammar, good, bad) {
  for (const text of good) t.ok(await admits(grammar, text), `admits ${text.slice(0, 60)}`)
  for (const text of bad) t.notOk(await admits(grammar, text), `refuses ${text.slice(0, 60)}`)
}

t.test('whatever is written under a random schema is valid', async t => {
  let checked = 0
  await fc.assert(fc.asyncProperty(schemas, async schema => {
    const grammar = await json(schema).catch(error => assert.match(error.message, /admits no answer|cannot be enforced/))
    if (grammar === undefined) return
    const isValid = await validatorOf(schema)
    for (let answers = 0; answers < 4; answers++) {
      const text = await wander(grammar, walker)
      if (text !== undefined) assert.ok(isValid(JSON.parse(text)) && ++checked, text)
    }
    grammar.dispose()
  }), { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 150), endOnFailure: true })
  t.ok(checked > 300, `${checked} answers`)
})

t.test('values that share starts and ends are not mixed', async t => {
  const listed = ['Entirely offline', 'Initial recruitment offline, but then contact them online', 'Entirely online']
  await sorts(t, await json({ enum: listed }), listed.map(text => `"${text}"`), ['"Initial recruitment offline, but then contact them offline"'])
  const piece = fc.constantFrom('the red ', 'is ', 'online', 'offline', '鸟', '鸡', '🐦', '🐧', 'a')
  const values = fc.uniqueArray(fc.array(piece, { minLength: 1, maxLength: 5 }).map(pieces => pieces.join('')), { minLength: 3, maxLength: 8 })
  await t.resolves(fc.assert(fc.asyncProperty(values, async choices => {
    const grammar = await compile({ type: 'choice', choices })
    for (const choice of choices) assert.ok(await admits(grammar, choice), choice)
    for (let answers = 0; answers < 20; answers++) assert.ok(choices.includes(await wander(grammar, walker)))
    grammar.dispose()
  }), { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 150) / 3 }))
})

t.test('a number is admitted exactly when it lies within its bounds', async t => {
  const hundredths = fc.integer({ min: -30_000, max: 30_000 }).map(value => value / 100)
  await t.resolves(fc.assert(fc.asyncProperty(fc.constantFrom('integer', 'number'), hundredths, hundredths, fc.array(hundredths), async (type, one, other, values) => {
    const [minimum, exclusiveMaximum] = [Math.min(one, other), Math.max(one, other) + 1]
    const grammar = await json({ type, minimum, exclusiveMaximum })
    for (const value of [minimum, exclusiveMaximum, ...values].flatMap(near => [near, Math.floor(near), Math.ceil(near)])) {
      const fits = value >= minimum && value < exclusiveMaximum && (type === 'number' || Number.isInteger(value))
      assert.equal(await admits(grammar, String(value)), fits, String(value))
    }
  }), { seed: 2, numRuns: 30 }))
})

t.test('a pattern admits exactly the texts that it matches, in a schema and alone', async t => {
  const texts = fc.sample(fc.string({ unit: fc.constantFrom(...'abc1.é鸟"\\ '), maxLength: 5 }), { seed: 3, numRuns: 150 })
  for (const pattern of PATTERNS) {
    const [inSchema, alone] = [await json({ type: 'string', pattern }), await compile({ type: 'regex', pattern })]
    const wrong = []
    for (const text of texts) {
      if (await admits(inSchema, JSON.stringify(text)) !== new RegExp(pattern, 'u').test(text)) wrong.push(text)
      if (await admits(alone, text) !== new RegExp(`^(?:${pattern})$`, 'u').test(text)) wrong.push(text)
    }
    t.strictSame(wrong, [], pattern)
  }
})

t.test('lengths count characters, however long the limit', async t => {
  for (const [minLength, maxLength] of [[0, 63], [64, 64], [65, 200], [4100, 4300]]) {
    const text = length => JSON.stringify([...' the鸟\n🐦'.repeat(length)].slice(0, length).join(''))
    await sorts(t, await json({ type: 'string', minLength, maxLength }), [minLength, maxLength].map(text), [maxLength + 1, ...(minLength > 0 ? [minLength - 1] : [])].map(text))
  }
})

t.test('what zod writes is enforced, in the layouts that models use', async t => {
  const Part = z.object({ name: z.string().max(200), get parts () { return z.array(Part).optional() } })
  const Order = z.object({
    id: z.uuid(),
    email: z.email(),
    site: z.url().nullable(),
    placed: z.iso.datetime(),
    count: z.int().positive(),
    paid: z.discriminatedUnion('by', [z.object({ by: z.literal('card'), last: z.string().length(4) }), z.object({ by: z.literal('cash') })]),
    at: z.tuple([z.number(), z.number()]),
    notes: z.record(z.string(), z.boolean()),
    part: Part
  })
  const order = {
    id: '3f2b8a44-5c1d-4e7a-9b30-0d6f1c2e8a55',
    email: 'the.red@path.org',
    site: 'https://path.org/the%20red?is=1',
    placed: '2024-02-29T10:15:00Z',
    count: 12,
    paid: { by: 'card', last: '0042' },
    at: [-1.5, 2e-7],
    notes: { 'the path': true },
    part: { name: 'a "red" one', parts: [{ name: '</answer>' }] }
  }
  for (const target of ['draft-7', 'draft-2020-12']) {
    const grammar = await json(z.toJSONSchema(Order, { target }))
    const wrong = [{ placed: '2023-02-29T10:15:00Z' }, { count: 0 }, { email: 'a..b@c.org' }, { paid: { by: 'cash', last: '0042' } }, { part: undefined }]
    await sorts(t, grammar, [0, 2, '\t'].map(indent => JSON.stringify(order, null, indent)), wrong.map(change => JSON.stringify({ ...order, ...change })))
    t.ok(Order.safeParse(JSON.parse(await wander(grammar, walker))).success)
  }
})

t.test('white space is bounded', async t => {
  await sorts(t, await json(undefined), ['{ "a": [ 1, {} ] }'], [' {}', '{} ', '{\n\n}', `{\n${' '.repeat(25)}}`, '[]'])
})

t.test('choices and GBNF', async t => {
  await sorts(t, await compile({ type: 'choice', choices: ['red', 'red path', '鸟"'] }), ['red', 'red path', '鸟"'], ['', 'red p'])
  const grammar = await compile({
    type: 'grammar',
    grammar: `# sums
      root ::= term (" "? [-+] term){0,2}
      term ::= [0-9]+ | [一-龥\\x41] | "(" root ")"
             | "\\"" [^"\\n]* "\\""`
  })
  await sorts(t, grammar, ['1', '(12 +鸟)-A', '"the é"'], ['', '1+1+1+1', '(1', 'é', '"\n"'])
})

t.test('what cannot be enforced is refused by name, and so is a mistake', async t => {
  const refusals = [
    [{ type: 'array', uniqueItems: true }, /"uniqueItems", which cannot be enforced/],
    [{ type: 'array', contains: {} }, /"contains"/],
    [{ type: 'number', multipleOf: 0.01 }, /"multipleOf"/],
    [{ pattern: '(a)\\1+(b*)\\2' }, /"pattern" with a back-reference/],
    [{ pattern: '\\bword' }, /"pattern" with a look-behind, a word boundary/],
    [{ pattern: 'a.{20}$' }, /"pattern" with more than 2500 states/],
    [{ pattern: '[' }, /not a regular expression/],
    [{ format: 'regex' }, /"format"/],
    [{ not: { pattern: 'a' } }, /"not"/],
    [{ $ref: 'https://example.com/schema' }, /"\$ref" with another document/],
    [{ $ref: '#/$defs/missing' }, /which is not there/],
    [{ type: 'str' }, /not a valid JSON Schema: "type"/],
    [{ type: 'object', properties: { next: { $ref: '#' } }, required: ['next'] }, /admits no answer/],
    [{ const: 'ab'.repeat(200_000) }, /too large or complex/],
    [{ allOf: Array.from({ length: 30 }, (_, index) => ({ anyOf: [{ minimum: index }, { maximum: index }] })) }, /too large or complex/]
  ]
  for (const [schema, message] of refusals) await t.rejects(json(schema), { name: 'GrammarError', message })
  await t.rejects(compile({ type: 'grammar', grammar: 'root ::= "a"\nb ::= ("c"' }), /line 2 should have a closing bracket/)
  await t.rejects(compile({ type: 'grammar', grammar: 'root ::= other' }), /does not define the rule "other"/)
})

t.test('only a strict tool must be enforced whole', async t => {
  const parameters = { properties: { ids: { type: 'array', items: { type: 'integer' }, uniqueItems: true } } }
  await t.rejects(compile({ type: 'call', tools: [{ name: 'f', parameters, strict: true }] }), /function "f", whose schema uses "uniqueItems"/)
  const call = (name, text) => `{"name": "${name}", "arguments": ${text}}`
  const grammar = await compile({ type: 'call', tools: [{ name: 'f', parameters }, { name: 'g' }] })
  await sorts(t, grammar, [call('f', '{"ids": [1, 1]}'), call('g', '{}')], [call('f', '{"ids": ["1"]}'), call('g', '{"ids": []}'), call('h', '{}')])
})
