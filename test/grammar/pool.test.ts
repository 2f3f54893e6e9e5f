import t from 'tap'
import { GrammarPool } from '../../src/grammar/pool.ts'
import { allows } from './wander.ts'

const EOS = 256
const vocabulary = { bytes: Uint8Array.from({ length: 256 }, (_, byte) => byte), starts: Uint32Array.from({ length: 258 }, (_, token) => Math.min(token, 256)), eosTokens: [EOS] }
const pool = new GrammarPool(() => vocabulary)
t.teardown(() => pool.close())
const spec = body => ({ before: '', body, after: '' })
const word = text => spec({ type: 'choice', choices: [text] })

t.test('a grammar is compiled once for each scope', async t => {
  const grammars = await Promise.all(['one', 'one', 'two'].map(scope => pool.acquire(word('yes'), scope)))
  t.equal(grammars[0].firstMask, grammars[1].firstMask)
  t.not(grammars[0].firstMask, grammars[2].firstMask)
  for (const grammar of grammars) grammar.release()
})

t.test('a grammar in use outlives its place in the cache', async t => {
  const held = await pool.acquire(word('held'), '')
  await Promise.all(Array.from({ length: 70 }, async (_, index) => (await pool.acquire(word(`${index}`), '')).release()))
  const matcher = held.start()
  t.strictSame((await matcher.advance(Buffer.from('he'))).forcedTokens, [...Buffer.from('ld')])
  t.ok(allows((await matcher.advance(Buffer.from('ld'))).mask, EOS))
  matcher.close()
  held.release()
})

t.test('a slow grammar is passed by running replies and by repeated grammars', async t => {
  const running = await pool.acquire(word('running'), '')
  const order = []
  const slow = pool.acquire(spec({ type: 'regex', pattern: '[ab]*a[ab]{9}[c-z]{0,1000}' }), '').then(grammar => grammar.release()).finally(() => order.push('slow'))
  await running.start().advance(Buffer.from('run')).then(() => order.push('mask'))
  await pool.acquire(word('running'), '').then(grammar => order.push('repeated') && grammar.release())
  await slow
  t.strictSame(order, ['mask', 'repeated', 'slow'])
})

t.test('refusals', async t => {
  await t.rejects(pool.acquire(word('x'.repeat(2 ** 20)), ''), { name: 'GrammarError', message: /limit of 1 MiB/ })
  await t.rejects(pool.acquire(spec({ type: 'choice', choices: [] }), ''), { name: 'GrammarError', message: /admits no answer/ })
  await t.rejects(pool.acquire(word('left'), '', AbortSignal.abort()), { name: 'AbortError' })
})
