// The page against a scripted stream.
import { once } from 'node:events'
import sharp from 'sharp'
import t from 'tap'
import { inView, latest, launchChromium, openPage, PHONE, scrollsSideways, shownTrace, statusIs } from './browser.ts'
import { startScriptedServer } from './scripted-server.ts'

t.setTimeout(300_000)

const MARKUP = '<img src=x onerror="document.title=1"><b>&</b>'

const pictures = await Promise.all(['grey', 'white'].map(async background => {
  const jpeg = await sharp({ create: { width: 400, height: 300, channels: 3, background } }).jpeg().toBuffer()
  return { width: 4096, height: 3072, url: `data:image/jpeg;base64,${jpeg.toString('base64')}` }
}))
const server = await startScriptedServer(MARKUP, pictures)
const browser = await launchChromium()
t.teardown(() => Promise.all([browser.close(), server.close()]))

const open = (t, options) => openPage(t, browser, server.url, options)
const attach = (page, ...names) => page.setInputFiles('#file', names.map(name => ({ name, mimeType: 'application/octet-stream', buffer: Buffer.from(name) })))

async function ask (page, question = 'Why?') {
  await page.fill('#question', question)
  return (await Promise.all([server.nextRequest(), page.click('#ask')]))[0]
}

async function exchange (page, question, answer) {
  const reply = await ask(page, question)
  reply.answer(answer)
  await statusIs(page, 'Done')
  return reply.body
}

t.test('steps appear in order while the stream is open, and tags stay text', async t => {
  const page = await open(t)
  const { response, send } = await ask(page, MARKUP)
  send({ delta: { reasoning_content: MARKUP } })
  await page.waitForSelector('.reason')
  send({ latent: { span: 0, length: 1 } })
  send({ latent: { span: 0, length: 2 } })
  send({ latent: { span: 1, length: 1 } })
  send({ delta: { reasoning_content: '\nSo' } })
  const last = Buffer.from(`data: ${JSON.stringify({ choices: [{ delta: { content: `鳥${MARKUP}` } }] })}\n\n`)
  const insideCharacter = last.indexOf('鳥') + 1
  response.write(last.subarray(0, insideCharacter))
  await page.getByText('So', { exact: true }).waitFor()
  response.write(last.subarray(insideCharacter))
  await page.waitForSelector('.answer')

  t.same(await shownTrace(page), [['reason', MARKUP], ['latent', '2 steps'], ['latent', '1 step'], ['reason', 'So'], ['answer', `鳥${MARKUP}`]])
  t.same([await page.textContent('#model'), await page.textContent('.asked h2')], [MARKUP, MARKUP])

  await page.fill('#question', 'A draft')
  await page.keyboard.press('Enter')
  await Promise.all([once(response, 'close'), page.keyboard.press('Escape')])
  await statusIs(page, 'Stopped')
  t.equal((await shownTrace(page)).length, 5, 'stopping closes the request and keeps what came')
  t.equal(await page.inputValue('#question'), 'A draft', 'a question waits for the reply before it')
})

t.test('an answer is Markdown and mathematics, with nothing that runs or fetches', async t => {
  const page = await open(t)
  await exchange(page, 'Why?', [
    '## Title', '3. **Bold**\n4. `code`', '| a | b |\n| - | -: |\n| 1<br>2 | $x^2$ |', '$$\\frac{1}{2}$$', '$\\nosuch{x}$',
    '![dot](/fetched.png) [run](javascript:alert(1)) [here](/health) [out](https://example.com/)',
    '<script>alert(1)</script><style>@import "/fetched.css"</style><iframe src="/"></iframe><svg onload=alert(1)>',
    '$\\includegraphics{/fetched.png} \\href{javascript:alert(1)}{x} \\htmlStyle{background:url(/fetched.png)}{x}$'
  ].join('\n\n'))
  const answer = page.locator('.answer .text')
  await answer.locator('.katex-display .mfrac').waitFor()
  for (const selector of ['h2', 'ol[start="3"] strong', 'td br', 'td[align=right] .katex', '[data-math] > code']) {
    t.equal(await answer.locator(selector).count(), 1, selector)
  }
  t.equal(await answer.locator('img, script, style, iframe, [src], [onload], [style*=url]').count(), 0)
  t.same(await answer.locator('[href]').evaluateAll(links => links.map(link => [link.href, link.rel])), [['https://example.com/', 'noreferrer']])
  t.notMatch(await page.evaluate(() => performance.getEntriesByType('resource').map(entry => entry.name).join()), 'fetched')

  await exchange(page, 'Again?', `${'> '.repeat(20_000)}deep`)
  t.match(await latest(page).locator('.answer').textContent(), /> deep$/, 'what the parser cannot take is shown as written')
})

t.test('a follow-up carries the conversation, its files and the options', async t => {
  const page = await open(t)
  const url = text => `data:application/octet-stream;base64,${btoa(text)}`
  await attach(page, 'a.heic', 'b.PDF', 'c.mov', 'unwanted.png')
  await page.getByRole('button', { name: 'Remove unwanted.png' }).click()
  await exchange(page, 'First?', 'One')
  const refused = await ask(page, 'Refused?')
  refused.response.writeHead(400).end(JSON.stringify({ error: { message: 'The file at messages[0].content[1] is too long.' } }))
  await statusIs(page, 'Failed')
  t.equal(await latest(page).locator('.error').innerText(), 'b.PDF is too long.')

  await page.click('#show-options')
  await page.fill('#system', 'Be brief.')
  await page.fill('#temperature', '0')
  await page.selectOption('#max-pixels', '1 MP')
  await page.fill('#schema', '{"type": ')
  await page.fill('#question', 'Second?')
  await page.click('#ask')
  t.match(await page.innerText('#schema-error'), 'This is not JSON')
  t.equal(await page.inputValue('#question'), 'Second?')
  await page.fill('#schema', '{"type": "object"}')
  const { messages, ...fields } = await exchange(page, 'Second?', '{"a":"*b*"}')
  t.same(messages, [
    { role: 'system', content: 'Be brief.' },
    {
      role: 'user',
      content: [
        { type: 'image_url', image_url: { url: url('a.heic') } },
        { type: 'file', file: { file_data: url('b.PDF') } },
        { type: 'video_url', video_url: { url: url('c.mov') } },
        { type: 'text', text: 'First?' }
      ]
    },
    { role: 'assistant', content: 'One' },
    { role: 'user', content: 'Second?' }
  ])
  t.has(fields, { temperature: 0, mm_processor_kwargs: { max_pixels: 2 ** 20 }, response_format: { json_schema: { schema: { type: 'object' } } } })
  t.same(await shownTrace(page), [['answer', '{\n  "a": "*b*"\n}']])

  const [again] = await Promise.all([server.nextRequest(), page.getByRole('button', { name: 'Ask again' }).click()])
  t.same(again.body.messages, messages, 'asking again replaces the latest reply')
  again.answer('{}')
  await page.getByRole('button', { name: 'Edit' }).click()
  t.same([await page.inputValue('#question'), await page.locator('.turn').count()], ['Second?', 2])

  await page.click('#new')
  t.same((await exchange(page, 'Anew?', '{}')).messages.map(({ content }) => content), ['Be brief.', 'Anew?'])
  t.same(await page.locator('.asked h2').allTextContents(), ['First?', 'Refused?', 'Anew?'], 'the old conversation stays on the page')
})

t.test('a map lies over its picture, row by row, and opens on the page with the peak', async t => {
  const page = await open(t)
  await attach(page, 'scan.pdf')
  const maps = [[0, 0, 0.3, 0, 0, 0], [-0.2, 0, 0, 0.7, 0, 0.1]].map(similarity => ({ rows: 2, columns: 3, similarity }))
  const { finish } = await ask(page)
  finish([{ type: 'latent', length: 4, stopped_by: 'budget', maps }, { type: 'latent', length: 0, stopped_by: 'max_tokens' }], 'length')
  await statusIs(page, 'Cut short')
  const figure = page.locator('.trace figure')
  await figure.waitFor()

  t.same(await shownTrace(page), [['latent', '4 steps, stopped by its budget'], ['latent', '0 steps, cut short']])
  t.equal(await figure.locator('img').getAttribute('src'), pictures[1].url)
  t.match(await figure.innerText(), /row 2 of 2, column 1 of 3\s+-0.20\s+similarity, not attention\s+0.70/)
  const [picture, canvas, peak] = await Promise.all(['img', '.overlay canvas', '.peak'].map(part => figure.locator(part).boundingBox()))
  t.same(canvas, picture)
  t.same([(peak.x - picture.x) / picture.width, (peak.y - picture.y) / picture.height, peak.width / picture.width].map(share => share.toFixed(2)), ['0.00', '0.50', '0.33'])
  const greens = () => figure.locator('.overlay canvas').evaluate(canvas => [...canvas.getContext('2d').getImageData(0, 0, 3, 2).data].filter((_, i) => i % 4 === 1))
  const second = await greens()
  t.same([second.indexOf(Math.min(...second)), second.indexOf(Math.max(...second))], [0, 3])
  await figure.getByRole('combobox').selectOption('Page 1 of scan.pdf (0.30)')
  t.equal((await greens())[1], second[1], 'one value has one colour on every page')

  await figure.locator('.overlay').click()
  t.equal(await page.getAttribute('dialog img', 'src'), pictures[0].url)
  await page.fill('#opacity', '0')
  t.equal(await page.$eval('dialog .overlay canvas', canvas => window.getComputedStyle(canvas).opacity), '0')
})

t.test('a long reply with many large maps fits a phone, and is followed until the reader scrolls up', async t => {
  const page = await open(t, PHONE)
  await attach(page, `${'long'.repeat(30)}.pdf`)
  const { send, finish } = await ask(page)
  const map = { rows: 96, columns: 128, similarity: Array.from({ length: 96 * 128 }, (_, cell) => cell % 97 / 100) }
  const trace = []
  for (let span = 0; span < 24; span++) {
    const text = `Step ${span}: $${'x + '.repeat(30)}1$ ${'word '.repeat(60)}${'w'.repeat(200)}\n\n${'| cell '.repeat(20)}\n${'| - '.repeat(20)}`
    trace.push({ type: 'latent', length: 200, maps: [map, map] }, { type: 'reason', text })
    send({ latent: { span, length: 200 } })
    send({ delta: { reasoning_content: text } })
  }
  await page.getByText('Step 23').waitFor()
  t.ok(await inView(page.getByRole('button', { name: 'Stop' })))
  await page.locator('#question').pressSequentially('a')
  for (const key of ['Shift+Enter', 'Shift+Enter', 'b']) await page.keyboard.press(key)
  t.ok(await inView(page.locator('.status')), 'also while the next question grows')

  await page.getByText('Step 2:').scrollIntoViewIfNeeded()
  await inView(page.locator('.status'))
  send({ delta: { content: 'So.' } })
  await page.waitForSelector('.answer')
  t.notOk(await inView(page.locator('.answer')), 'the page stays with the reader')

  await page.$eval('main', main => { main.scrollTop = main.scrollHeight })
  await inView(page.locator('.status'))
  finish([...trace, { type: 'answer', text: 'So.' }])
  await page.locator('.trace figure').nth(23).waitFor()
  t.ok(await inView(page.locator('.answer')))
  t.notOk(await scrollsSideways(page))
})

t.test('the clock runs while the server is silent, and says so', async t => {
  const page = await open(t)
  await page.clock.install()
  const { send } = await ask(page)
  send({ delta: { content: 'Half' } })
  await statusIs(page, 'Thinking')
  await page.clock.fastForward(20_000)
  await statusIs(page, 'The server has gone silent')
  t.match(await page.textContent('.figures'), /^[2-9]\d\.\d\ss · nothing\sfor\s[2-9]\d\ss$/)
  send({ delta: { content: ' more' } })
  await statusIs(page, 'Thinking')
})

t.test('a failed reply says why, and never looks finished', async t => {
  const page = await open(t)
  const failures = [
    [MARKUP, response => response.end(`data: ${JSON.stringify({ error: { message: MARKUP } })}\n\n`)],
    ['The connection closed before the reply was complete.', response => response.end()],
    ['The server answered 502.', response => response.writeHead(502).end('<h1>Bad gateway</h1>')]
  ]
  for (const [message, fail] of failures) {
    fail((await ask(page)).response)
    await statusIs(page, 'Failed')
    t.equal(await latest(page).locator('.error').innerText(), message)
  }
})
