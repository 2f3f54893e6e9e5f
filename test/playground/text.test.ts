// The page's modules that need no browser.
import { execFileSync } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import t from 'tap'
import { curlCommand } from '../../src/server/playground/assets/curl.js'
import { indentJson } from '../../src/server/playground/assets/indent-json.js'
import { markdown } from '../../src/server/playground/assets/markdown-syntax.js'
import { inPlainWords, requestBody } from '../../src/server/playground/assets/request.js'

const formulas = text => [...markdown.parse(text).matchAll(/data-math="(\w+)">([^<]*)/g)].map(([, kind, tex]) => `${kind} ${tex.trim()}`)

t.test('mathematics is found in each kind of bracket, and money and code are left alone', async t => {
  const cases = [
    ['So $a_1 * b_1 * c$, and \\(x\\).', ['inline a_1 * b_1 * c', 'inline x']],
    ['Let $ x = 2 $ and $ y $.', ['inline x = 2', 'inline y']],
    ['Then $$x^2$$ or \\[y\\].', ['display x^2', 'display y']],
    ['Thus\n$$\na\n=\nb\n\n- c\n$$\nholds', ['display a\n=\nb\n\n- c']],
    ['1. Step\n   \\[\n   a \\\\[2pt]\n   + b\n   \\]', ['display a \\\\[2pt]\n+ b']],
    ['| a |\n| - |\n| $x$ |', ['inline x']],
    ['It costs $5 or $10, so $5-$10.', []],
    ['From $ 5 to $ 10.', []],
    ['It costs \\$5 and $x$', ['inline x']],
    ['`$a$` and\n```sh\necho $a$b\n$$\nc\n$$\n```', []],
    ['Unfinished $$ a + ', []]
  ]
  for (const [text, expected] of cases) t.same(formulas(text), expected, JSON.stringify(text))
})

t.test('tags stay text, and a picture becomes a link', async t => {
  t.equal(markdown.parse('<error>Disk <b>full</b></error>'), '<p>&lt;error&gt;Disk &lt;b&gt;full&lt;/b&gt;&lt;/error&gt;</p>\n')
  t.equal(markdown.parse('![A "cat"](cat.png)'), '<p><a href="cat.png">A &#34;cat&#34;</a></p>\n')
})

t.test('indenting JSON changes only its layout', async t => {
  fc.assert(fc.property(fc.jsonValue({ maxDepth: 4 }), fc.constantFrom(0, 1), (value, indent) =>
    indentJson(JSON.stringify(value, null, indent)) === JSON.stringify(value, null, 2)), { seed: 1 })
  t.equal(indentJson('{"id":12345678901234567890,"a":"b, \\"c'), '{\n  "id": 12345678901234567890,\n  "a": "b, \\"c')
})

t.test('the server\'s paths become the names of files', async t => {
  const messages = [{ role: 'system', text: '' }, { role: 'user', text: '', files: [{ name: 'a.png' }, { name: '$& b.txt' }] }]
  t.equal(inPlainWords('The image at messages[1].content[1] is damaged', messages), '$& b.txt is damaged')
  t.equal(inPlainWords('messages[0].content[0] is odd', messages), 'messages[0].content[0] is odd')
})

t.test('the curl command sends the page\'s request, whatever its text and file names hold', async t => {
  const cwd = t.testdir()
  const awkward = fc.string({ unit: fc.constantFrom(...'a \'"\\$`!;%-(){}*\né鳥'), minLength: 1 })
  const file = fc.record({
    name: fc.oneof(awkward, fc.constant('same.png')), kind: fc.constantFrom('picture', 'document', 'video'), bytes: fc.uint8Array({ size: 'medium' })
  }).map(file => ({ ...file, origin: {}, url: `data:image/png;base64,${Buffer.from(file.bytes).toString('base64')}` }))
  const message = fc.record({ role: fc.constant('user'), text: awkward, files: fc.array(file, { maxLength: 3 }) })
  fc.assert(fc.property(fc.array(message, { minLength: 1, maxLength: 2 }), messages => {
    const { command, reads } = curlCommand('http://127.0.0.1/', messages, { seed: 1 }, true)
    for (const [name, { bytes }] of reads) writeFileSync(join(cwd, name), bytes)
    const sent = execFileSync('sh', { cwd, input: `curl() { cat; }\n${command}`, encoding: 'utf8' })
    t.equal(sent, JSON.stringify(requestBody(messages, { seed: 1 })))
  }), { seed: 1, numRuns: 20 })
})
