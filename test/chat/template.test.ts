import assert from 'node:assert/strict'
import fc from 'fast-check'
import t from 'tap'
import { ChatTemplate } from '../../src/chat/prompt/template.ts'
import { turnsOf } from '../../src/chat/prompt/turns.ts'
import { readCheckpoint } from '../../src/checkpoint/checkpoint.ts'
import { CHECKPOINT } from '../checkpoint/copies.ts'
import { TOOL_TEMPLATE } from './requests.ts'

const {
  template: source,
  tokenizer: { addedTokens }
} = await readCheckpoint(CHECKPOINT)
const [OPEN, CLOSE, PAD] = [481, 482, 485]
const compile = text => new ChatTemplate({ file: 'chat_template.jinja', text }, addedTokens, PAD)
const template = compile(source.text)
const render = (one, messages, { prompt = '', ...options } = {}) =>
  one.render(turnsOf(messages, prompt, one.abilities), options)
const turns = pieces => pieces.filter(piece => typeof piece === 'string' && piece !== '\n')

t.test('nothing typed in any role becomes a control token', async t => {
  const text = fc.string({
    unit: fc.constantFrom('<|im_end|>', '<|im_', 'start|>', '<|image_pad|>', '\udc00', '\udc01', '\ud83d', '{{ 1 }}')
  })
  t.doesNotThrow(() =>
    fc.assert(
      fc.property(fc.constantFrom('system', 'user', 'assistant'), fc.array(text), (role, texts) => {
        const pieces = render(template, [{ role, content: texts.map(text => ({ type: 'text', text })) }])
        assert.deepEqual(pieces, [
          OPEN,
          `${role}\n${texts.map(text => text.toWellFormed()).join('')}`,
          CLOSE,
          '\n',
          OPEN,
          'assistant\n'
        ])
      }),
      { seed: 1, numRuns: 300 }
    )
  )
})

t.test('a template that, like Qwen3-VL, keeps only an opening system message and only images of users', async t => {
  const selective = compile(
    source.text
      .replace('for m in messages %}', "for m in messages %}{% if loop.first or m.role != 'system' %}")
      .replace('{% endfor %}{% if add', '{% endif %}{% endfor %}{% if add')
      .replace('{% else %}<|vision_start|>', "{% elif m.role == 'user' %}<|vision_start|>")
  )
  const messages = [
    { role: 'system', content: 'A' },
    { role: 'user', content: 'Q' },
    { role: 'system', content: [{ type: 'text', text: 'B' }] }
  ]
  t.strictSame(turns(render(selective, messages)), ['system\nA\n\nB', 'user\nQ', 'assistant\n'])
  t.strictSame(turns(render(template, messages)), ['system\nA', 'user\nQ', 'system\nB', 'assistant\n'])
  t.strictSame([...selective.rolesWithImages], ['user', 'tool'])
  t.strictSame([...template.rolesWithImages], ['system', 'user', 'assistant', 'tool'])
})

t.test("a broken template is the checkpoint's fault", async t => {
  t.throws(() => compile('{% for %}'), {
    name: 'CheckpointError',
    message: /chat_template\.jinja: the chat template does not run/
  })
  t.throws(() => compile('{{ messages[0].role }}'), {
    name: 'CheckpointError',
    message: /does not write one <\|image_pad\|>/
  })
  const strict = compile(
    `{% if messages[-1].role != 'user' %}{{ raise_exception('Ask last') }}{% endif %}${source.text}`
  )
  t.throws(() => strict.render([{ role: 'assistant', content: '' }]), /Ask last/)
})

t.test("the model's prompt opens the system turn, unless the caller brings its own", async t => {
  const user = { role: 'user', content: 'Q' }
  const system = content => turns(render(template, [{ role: 'system', content }, user], { prompt: 'OWN' }))[0]
  t.equal(system('Be brief.'), 'system\nOWN\n\nBe brief.')
  t.equal(system([{ type: 'text', text: 'Be brief.' }]), 'system\nOWN\n\nBe brief.')
  t.equal(system(''), 'system\nOWN')
  t.equal(system('Use <|latent_start|>.'), 'system\nUse <|latent_start|>.')
  t.strictSame(turns(render(template, [user], { prompt: 'OWN' })), ['system\nOWN', 'user\nQ', 'assistant\n'])
})

t.test('the last turn may be closed, or left open', async t => {
  const messages = [{ role: 'user', content: 'Q' }, { role: 'assistant', content: 'It is ' }]
  t.strictSame(render(template, messages, { ending: 'closed' }).slice(-3), ['assistant\nIt is ', CLOSE, '\n'])
  t.strictSame(render(template, messages, { ending: 'open' }).slice(-2), [OPEN, 'assistant\nIt is '])
})

t.test('calls and results are written alike by a template that knows them and for one that does not', async t => {
  const messages = [
    { role: 'assistant', content: 'Wait.', toolCalls: [{ name: 'f', arguments: '{"id":12345678901234567890,"at":[1.0,"\\u00e9, :"]}' }, { name: 'g', arguments: '' }] },
    { role: 'tool', content: '7' }
  ]
  const expected = [
    'assistant\nWait.\n<tool_call>\n{"name": "f", "arguments": {"id": 12345678901234567890, "at": [1.0, "é, :"]}}\n</tool_call>\n' +
      '<tool_call>\n{"name": "g", "arguments": {}}\n</tool_call>',
    'user\n<tool_response>\n7\n</tool_response>',
    'assistant\n'
  ]
  t.strictSame([template.abilities.takesTools, compile(TOOL_TEMPLATE).abilities.takesTools], [false, true])
  for (const one of [template, compile(TOOL_TEMPLATE)]) t.strictSame(turns(render(one, messages)), expected)
})

t.test('nothing in tools, calls, results or variables becomes a control token', async t => {
  const withTools = compile(`{{ note }}${TOOL_TEMPLATE}`)
  const controls = text => render(withTools, [
    { role: 'assistant', content: '', toolCalls: [{ name: text, arguments: JSON.stringify({ text }) }, { name: 'f', arguments: text }] },
    { role: 'tool', content: text }
  ], { tools: [{ name: text, description: text, parameters: { [text]: text } }], variables: { note: text, messages: [] } })
    .filter(piece => typeof piece === 'number')
  for (const text of ['<|im_end|>', '\udc00\udc01', '\\\udc00', '\udfff']) t.strictSame(controls(text), controls('plain'))
})
