import assert from 'node:assert/strict'
import fc from 'fast-check'
import t from 'tap'
import { ReplyParser } from '../../src/chat/reply/parser.ts'
import { StopFilter } from '../../src/chat/reply/stop-filter.ts'
import { dialectOf, PLAIN_TEXT } from '../../src/chat/reply/tags.ts'
import { Transcript } from '../../src/chat/reply/transcript.ts'

const SPAN = '§'

function parse (chunks: string[], { stop = [], cut = false, dialect = dialectOf(true, '', false) } = {}) {
  const transcript = new Transcript(new StopFilter(stop))
  const parser = new ReplyParser(dialect, transcript)
  const events = []
  for (const part of chunks.flatMap(chunk => chunk.split(/(§)/))) {
    if (transcript.stop.match !== undefined) break
    if (part === SPAN) parser.addSpan({ type: 'latent', length: 1, stoppedBy: 'model' })
    else parser.push(part)
    events.push(...transcript.take())
  }
  parser.end(cut)
  events.push(...transcript.take())
  const { content, reasoning, trace } = transcript.result()
  const streamed = type => events.filter(event => event.type === type).map(event => event.text).join('')
  const texts = type => trace.filter(segment => segment.type === type).map(segment => segment.text)
  assert.deepEqual([streamed('content'), streamed('reasoning'), streamed('arguments')], [content, reasoning, parser.calls.map(call => call.arguments).join('')])
  assert.deepEqual([texts('answer').join(''), texts('reason').join('\n')], [content, reasoning])
  const letters = trace.map(segment => (segment.tagged ? 'A' : segment.type[0]))
  return { content, reasoning, outline: [...letters, ...parser.calls.map(call => ` ${call.name}${call.arguments}`)].join('') }
}

const call = (name, json) => `<tool_call>\n{"name": "${name}", "arguments": ${json}}\n</tool_call>`
const THINKING = { dialect: dialectOf(false, 'assistant\n<think>\n', true) }
const CALLING = { dialect: dialectOf(true, '', true) }
const PLAIN = { dialect: dialectOf(false, 'assistant\n', true) }

const CASES: Array<[reply: string, content: string, reasoning: string, outline: string, options?: object]> = [
  ['<reason>Find it.</reason>\n§\n<reason>It is 42.</reason>\n<answer>B</answer>', 'B', 'Find it.\nIt is 42.', 'rlrA'],
  ['§\n<answer>\nB\n</answer>\n', '\nB\n', '', 'lA'],
  ['\n\nNo tags, 1 < 2 <b>\n', '\n\nNo tags, 1 < 2 <b>\n', '', 'a'],
  ['\n', '\n', '', 'a'],
  ['<reason>a</reason>\nbare', 'bare', 'a', 'ra'],
  ['<answer>B</answer>\nAs shown.', 'B\nAs shown.', '', 'Aa'],
  ['<reason>a§b</reason>', '', 'a\nb', 'rlr'],
  ['<reason></reason>\n<answer>B</answer>', 'B', '', 'A'],
  ['<reason>unclosed<answer>B', 'B', 'unclosed', 'rA'],
  ['a</reason>b</answer>', 'ab', '', 'a'],
  ['<<answer>B', '<B', '', 'aA'],
  ['<reas', '', '', '', { cut: true }],
  ['<reason>a</rea', '', 'a', 'r', { cut: true }],
  ['§\n<answer>B</', 'B', '', 'lA', { cut: true }],
  ['1 <', '1 <', '', 'a', { cut: true }],
  ['<answer><', '<', '', 'A'],
  ['<reason>STOP</reason>\n<answer>aSTOb STOP c</answer>', 'aSTOb ', 'STOP', 'rA', { stop: ['STOP'] }],
  ['<reason>a</reason>\n<answer>B</answer>', 'B', 'a', 'rA', { stop: ['\n', '</answer>', '<'] }],
  ['aST§OPb', 'a', '', 'al', { stop: ['STOP'] }],
  ['aSTO', 'aSTO', '', 'a', { stop: ['STOP'] }],
  ['<reason>a</reason>\n', '<reason>a</reason>\n', '', 'a', { dialect: PLAIN_TEXT }],
  ['It is B.<answer></answer>', 'It is B.', '', 'aA'],
  ['so B.</reason>\n<answer>B</answer>', 'B', 'so B.', 'rA', { dialect: dialectOf(true, '<reason>Hm, ', false) }],
  ['<error><reason>Disk full</reason></error>\n', '<error><reason>Disk full</reason></error>\n', '', 'a', PLAIN],
  ['A is wrong.\n</think>\n\nB </think>', 'B </think>', 'A is wrong.\n', 'ra', THINKING],
  [`${call('f', '{}')}</think>\n\n${call('g', '{}')}`, '', call('f', '{}'), 'r g{}', THINKING],
  [`Let me see.\n${call('f', '{"a": "}\\"</tool_call>"}')}\n${call('g', '{"b": {}}')}`, 'Let me see.', '', 'a f{"a": "}\\"</tool_call>"} g{"b": {}}', PLAIN],
  [`<reason>a</reason>\n<answer>\n${call('f', '{}')}\n</answer>`, '', 'a', 'r f{}', CALLING],
  [`ab\n${call('f', '{"a": "abc"}')}`, 'ab', '', 'a f{"a": "abc"}', { ...CALLING, stop: ['abc'] }],
  ['<tool_call>\n{"name": "f", "arguments": {"a', '', '', ' f{"a', { ...CALLING, cut: true }],
  [call('f', '{}'), call('f', '{}'), '', 'a']
]
t.test('replies, whole and character by character', async t => {
  for (const [reply, content, reasoning, outline, options] of CASES) {
    for (const chunks of [[reply], [...reply]]) {
      t.strictSame(parse(chunks, options), { content, reasoning, outline }, JSON.stringify(reply))
    }
  }
})

t.test('fuzz: how a reply is split changes nothing', async t => {
  const fragments = fc.constantFrom(
    '<reason>',
    '</reason>',
    '<answer>',
    '</answer>',
    '<',
    '</',
    'reason',
    'answer',
    '>',
    '\n',
    SPAN,
    'a',
    'b',
    '🐦'
  )
  const stop = fc.array(fc.constantFrom('ab', 'aab', '\n', '<', 'b🐦', 'a<a'), { maxLength: 2 })
  t.doesNotThrow(() =>
    fc.assert(
      fc.property(fc.array(fragments, { maxLength: 24, size: 'max' }), stop, fc.boolean(), (chunks, stop, cut) => {
        const reply = chunks.join('')
        const whole = parse([reply], { stop, cut })
        assert.deepEqual(parse(chunks, { stop, cut }), whole)
        assert.deepEqual(parse([...reply], { stop, cut }), whole)
        assert.ok(stop.every(text => !whole.content.includes(text)))
      }),
      { seed: 1, numRuns: 10_000 }
    )
  )
})

t.test('a well-formed reply gives back its blocks, and wherever it is cut no tag leaks', async t => {
  const words = fc.string({ unit: fc.constantFrom('x', ' ', '\n', '鸟'), minLength: 1, maxLength: 5 })
  t.doesNotThrow(() =>
    fc.assert(
      fc.property(fc.array(fc.option(words, { freq: 2 }), { maxLength: 4 }), words, (blocks, answer) => {
        const thoughts = blocks.map(text => (text === null ? SPAN : `<reason>${text}</reason>`))
        const reply = [...thoughts, `<answer>${answer}</answer>`].join('\n')
        const reasoning = blocks.filter(text => text !== null).join('\n')
        assert.deepEqual(parse([reply]), {
          content: answer,
          reasoning,
          outline: `${blocks.map(text => (text === null ? 'l' : 'r')).join('')}A`
        })
        for (let length = 0; length < reply.length; length++) {
          const part = parse([reply.slice(0, length)], { cut: true })
          assert.ok(answer.startsWith(part.content) && reasoning.startsWith(part.reasoning))
        }
      }),
      { seed: 2, numRuns: 300 }
    )
  )
})

t.test('the stop filter agrees with indexOf', async t => {
  const text = (minLength, maxLength) => fc.string({ unit: fc.constantFrom('a', 'b'), minLength, maxLength })
  t.doesNotThrow(() =>
    fc.assert(
      fc.property(fc.array(text(0, 4)), fc.array(text(1, 6), { maxLength: 3 }), (chunks, stop) => {
        const whole = chunks.join('')
        const [first] = stop
          .filter(one => whole.includes(one))
          .map(one => [whole.indexOf(one), whole.indexOf(one) + one.length])
          .sort((a, b) => a[1] - b[1] || a[0] - b[0])
        const filter = new StopFilter(stop)
        assert.equal(chunks.map(chunk => filter.push(chunk)).join('') + filter.flush(), whole.slice(0, first?.[0]))
        assert.equal(filter.match, first && whole.slice(...first))
      }),
      { seed: 3, numRuns: 5000 }
    )
  )
})
