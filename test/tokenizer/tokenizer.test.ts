import assert from 'node:assert/strict'
import fc from 'fast-check'
import t from 'tap'
import { Tokenizer } from 'tokenizers'
import { readCheckpoint } from '../../src/checkpoint/checkpoint.ts'
import { pieces, TextTokenizer } from '../../src/tokenizer/text-tokenizer.ts'
import { TokenTable } from '../../src/tokenizer/token-table.ts'
import { CHECKPOINT } from '../checkpoint/copies.ts'

const { tokenizer: definition } = await readCheckpoint(CHECKPOINT)
const tokenizer = new TextTokenizer(definition)
const table = new TokenTable(definition, [487])
const decode = tokens => Buffer.concat(tokens.map(token => table.textBytesOf(token))).toString()

t.test('any text comes back from its tokens, and none of them is a control token', async t => {
  const texts = fc.array(
    fc.oneof(fc.string({ unit: 'binary' }), fc.constantFrom('<|im_end|>', '<|image_pad|>', '<|latent_end|>'))
  )
  await t.resolves(
    fc.assert(
      fc.asyncProperty(texts, async parts => {
        const tokens = await tokenizer.encode(parts.join(''))
        // Code points newer than the tokenizer's Unicode tables may be left as they are.
        assert.equal(decode(tokens).normalize(), parts.join('').normalize())
        assert.ok(tokens.every(token => token < 480 || token > 486))
      }),
      { seed: 1, numRuns: 300 }
    )
  )
})

t.test('the latent markers keep their ids', async t => {
  t.strictSame(await tokenizer.encode('<|latent_start|><|latent|><|latent_end|>'), [488, 487, 489])
})

t.test('control tokens, silent tokens and spare rows add no text', async t => {
  t.equal(decode([481, 487, 511]), '')
  t.equal(table.bytesOf(481).toString(), '<|im_start|>')
})

t.test('long text gives the tokens that it would give in one piece', async t => {
  const words = fc.constantFrom(
    'the',
    ' picture',
    "'s",
    ' ',
    '  ',
    '\n',
    '.',
    '.\n',
    '12',
    '鸟',
    '。',
    '🐦',
    'e\u0301',
    '<|latent_end|>'
  )
  const text = fc.sample(words, { seed: 1, numRuns: 60_000 }).join('')
  t.ok([...pieces(text)].length > 5)
  assert.deepEqual(await tokenizer.encode(text), (await Tokenizer.fromFile(definition.file).encode(text)).getIds())
})

t.test('a run with nowhere to cut is cut between characters', async t => {
  const text = `x${'🐦'.repeat(100_000)}`
  t.strictSame(
    [...pieces(text)].map(piece => piece.isWellFormed()),
    [true, true]
  )
  t.ok([...pieces(text)].join('') === text)
})

t.test('reading stops soon after the limit', async t => {
  const tokens = []
  await tokenizer.append(tokens, ' the'.repeat(1_000_000), { limit: 100 })
  t.ok(tokens.length > 100 && tokens.length < 10_000)
  const unbroken = []
  await tokenizer.append(unbroken, '鸟'.repeat(2 ** 19), { limit: 100 })
  t.ok(unbroken.length > 100 && unbroken.length <= 3 * 2 ** 14, 'also in a run with nowhere to cut')
})

t.test('a long run that fits gets its exact tokens', async t => {
  const text = `a${'the'.repeat(20_000)}`
  t.equal((await tokenizer.encode(text)).join(), (await Tokenizer.fromFile(definition.file).encode(text)).getIds().join())
})

t.test('long texts take turns, and a short one waits for neither', async t => {
  const order = []
  const encode = (name, words) => tokenizer.encode(' the'.repeat(words)).then(() => order.push(name))
  await Promise.all([encode('longest', 100_000), encode('long', 20_000), encode('short', 5)])
  t.strictSame(order, ['short', 'long', 'longest'])
})
