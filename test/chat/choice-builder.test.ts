import assert from 'node:assert/strict'
import fc from 'fast-check'
import t from 'tap'
import { ChoiceBuilder } from '../../src/chat/reply/choice-builder.ts'
import { dialectOf, PLAIN_TEXT } from '../../src/chat/reply/tags.ts'
import { readCheckpoint } from '../../src/checkpoint/checkpoint.ts'
import { TextTokenizer } from '../../src/tokenizer/text-tokenizer.ts'
import { TokenTable } from '../../src/tokenizer/token-table.ts'
import { CHECKPOINT } from '../checkpoint/copies.ts'

const {
  spec: { latentTokens, eosTokens },
  tokenizer: definition
} = await readCheckpoint(CHECKPOINT)
const tokenizer = new TextTokenizer(definition)
const tokens = new TokenTable(definition, eosTokens)
const [START, STEP, END, EOS] = ['<|latent_start|>', '<|latent|>', '<|latent_end|>', 482]

function build (ids, rules = {}) {
  const builder = new ChoiceBuilder(0, {
    tokens,
    latentTokens,
    eosTokens,
    dialect: dialectOf(true, '', false),
    stop: [],
    stopTokens: new Set(),
    skipSpecialTokens: true,
    minTokens: 0,
    maxLatentTokens: 3,
    returnLogprobs: true,
    ...rules
  })
  const deltas = []
  while (deltas.at(-1)?.finished === undefined) {
    const finish = deltas.length < ids.length - 1 ? undefined : ids.at(-1) === EOS ? 'stop' : 'length'
    deltas.push(builder.push({ token: ids[deltas.length], logprob: -1, finish }))
  }
  return { deltas, choice: deltas.at(-1).finished }
}

t.test('an interleaved reply', async t => {
  const [first, second] = await Promise.all(
    ['<reason>find</reason>\n', '<answer>red</answer>'].map(text => tokenizer.encode(text))
  )
  const spans = await tokenizer.encode([START, STEP, STEP, END, START, STEP, STEP, STEP, END].join(''))
  const { deltas, choice } = build([...first, ...spans, ...second, EOS])
  t.hasStrict(choice, {
    finishReason: 'stop',
    content: 'red',
    reasoning: 'find',
    reasoningMode: 'interleaved',
    latentLength: 5
  })
  t.strictSame(choice.trace.slice(1, 3), [
    { type: 'latent', length: 2, stoppedBy: 'model' },
    { type: 'latent', length: 3, stoppedBy: 'budget' }
  ])
  t.strictSame(
    deltas.flatMap(({ latent }) => (latent ? `${latent.span}:${latent.length}` : [])),
    ['0:1', '0:2', '1:1', '1:2', '1:3']
  )
  t.equal(choice.reasoningTokens, first.length - 1 + spans.length, 'all but the newline')
  t.equal(choice.logprobs.map(entry => entry.token).join(''), '<reason>find</reason>\n<answer>red</answer>')
})

t.test('markers outside a span, and an ignored end of sequence, add nothing', async t => {
  const { choice } = build(
    [...(await tokenizer.encode(`red${STEP}${END}`)), EOS, ...(await tokenizer.encode(' path'))]
  )
  t.hasStrict(choice, {
    finishReason: 'length',
    content: 'red path',
    reasoningMode: 'text',
    trace: [{ type: 'answer', text: 'red path', tagged: false }]
  })
  t.equal(choice.logprobs.length, 2)
})

t.test('a stop string waits for min_tokens', async t => {
  const ids = await tokenizer.encode('red is red is red is')
  t.hasStrict(build(ids, { stop: [' is'] }).choice, { finishReason: 'stop', content: 'red' })
  t.hasStrict(build(ids, { stop: [' is'], minTokens: 3 }).choice, { finishReason: 'stop', content: 'red is red' })
})

t.test('what stopped a reply is named, and written only if asked for', async t => {
  const ids = [...await tokenizer.encode('red is'), 481, ...await tokenizer.encode(' the path'), EOS]
  const ending = rules => (({ finishReason, stoppedBy, content }) => [finishReason, stoppedBy, content])(build(ids, rules).choice)
  t.strictSame(ending({ stop: [' i'], includeStopString: true }), ['stop', ' i', 'red i'])
  t.strictSame(ending({ stopTokens: new Set([ids[1]]) }), ['stop', ids[1], 'red'])
  t.strictSame(ending({ stopTokens: new Set([ids[1]]), includeStopString: true }), ['stop', ids[1], 'red is'])
  t.strictSame(ending({ skipSpecialTokens: false }), ['stop', undefined, 'red is<|im_start|> the path'])
})

t.test('characters split across tokens, or cut short, stream as they decode at once', async t => {
  await t.resolves(
    fc.assert(
      fc.asyncProperty(fc.string({ unit: 'binary', minLength: 1 }), fc.nat(), async (text, cut) => {
        const all = await tokenizer.encode(text)
        const ids = all.slice(0, 1 + (cut % all.length))
        const { deltas, choice } = build(ids, { dialect: PLAIN_TEXT })
        assert.equal(choice.content, Buffer.concat(ids.map(id => tokens.bytesOf(id))).toString())
        assert.equal(deltas.map(delta => delta.content).join(''), choice.content)
        assert.ok(deltas.every(delta => delta.content.isWellFormed()))
      }),
      { seed: 1, numRuns: 300 }
    )
  )
})
