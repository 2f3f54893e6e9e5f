// The page against the real server and the demo model.
import { execFile, execFileSync } from 'node:child_process'
import { readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { promisify } from 'node:util'
import sharp from 'sharp'
import t from 'tap'
import { serveModel, startServer } from '../helpers/server.ts'
import { pdfOf } from '../media/documents.ts'
import { inView, latest, launchChromium, openPage, PHONE, scrollsSideways, shownTrace, statusIs } from './browser.ts'

t.setTimeout(300_000)

const KEY = 'clé-secrète'
const DEMO = new URL('../../models/demo/', import.meta.url)
const server = await startServer({ checkpoint: 'demo' })
const locked = await serveModel(server.model, { apiKeys: [KEY] })
const browser = await launchChromium()
t.teardown(async () => {
  await browser.close()
  await locked.close()
  await server.close()
})

const samples = JSON.parse(await readFile(new URL('samples.json', DEMO), 'utf8'))
const sample = samples.find(({ mode }) => mode === 'interleaved')
const png = await readFile(new URL(sample.image, DEMO))
const button = (page, name) => page.getByRole('button', { name }).last()
const attach = (page, name, buffer) => page.setInputFiles('#file', { name, mimeType: '', buffer })
const figures = async page => (await latest(page).locator('.figures').textContent()).replaceAll('\u00a0', ' ')

async function answer (page) {
  await statusIs(page, /Done|Cut short|Failed/)
  return (await shownTrace(page)).at(-1)?.[1]
}

async function askSample (page, { question } = sample) {
  await button(page, question).click()
  return answer(page)
}

async function ask (page, question = sample.question) {
  await page.fill('#question', question)
  await page.click('#ask')
  return answer(page)
}

t.test('each sample is answered in its mode, in view, and stays with its question', async t => {
  const page = await openPage(t, browser, server.url, { viewport: { width: 1280, height: 800 } })
  for (const each of samples) {
    t.equal(await askSample(page, each), each.answer, each.question)
    const spans = (await shownTrace(page)).filter(([kind]) => kind === 'latent')
    const steps = spans.reduce((sum, [, length]) => sum + Number.parseInt(length), 0)
    t.match(await figures(page), `${each.mode} mode · ${steps} latent step`)
    t.notMatch(await figures(page), /NaN|undefined|Infinity/)
    if (spans.length > 0) await latest(page).locator('figure').nth(spans.length - 1).waitFor()
    t.ok(await inView(latest(page).locator('.answer')))
    await page.click('#new')
  }
  t.same(await page.locator('.asked h2, .answer .text').allInnerTexts(), samples.flatMap(({ question, answer }) => [question, answer]))
})

t.test('a mode can be forced, and a schema binds the answer', async t => {
  const page = await openPage(t, browser, server.url)
  await askSample(page, samples.find(({ mode }) => mode === 'vision'))
  async function askAgain () {
    await button(page, 'Ask again').click()
    return answer(page)
  }
  for (const mode of ['text', 'interleaved', 'vision']) {
    await page.selectOption('#mode', mode)
    await askAgain()
    t.match(await figures(page), `${mode} mode`)
  }
  await page.selectOption('#mode', 'none')
  await page.click('#show-options')
  await page.fill('#schema', '{"type": "object", "properties": {"sign": {"const": "green"}}, "required": ["sign"], "additionalProperties": false}')
  await askAgain()
  t.same(await shownTrace(page), [['answer', '{\n  "sign": "green"\n}']])
})

t.test('a picture can be picked, dropped or pasted', async t => {
  const page = await openPage(t, browser, server.url, { permissions: ['clipboard-write'] })
  const ways = {
    async picked () {
      const [chooser] = await Promise.all([page.waitForEvent('filechooser'), page.click('#attach')])
      await chooser.setFiles({ name: 'puzzle.png', mimeType: 'image/png', buffer: png })
    },
    async dropped () {
      const file = join(t.testdir({ 'puzzle.png': png }), 'puzzle.png')
      const session = await page.context().newCDPSession(page)
      for (const type of ['dragEnter', 'dragOver', 'drop']) {
        await session.send('Input.dispatchDragEvent', { type, x: 900, y: 400, data: { items: [], files: [file], dragOperationsMask: 1 } })
      }
    },
    async pasted () {
      await page.evaluate(bytes => navigator.clipboard.write([
        new window.ClipboardItem({ 'image/png': new Blob([Uint8Array.from(bytes)], { type: 'image/png' }) })
      ]), [...png])
      await page.press('#question', 'ControlOrMeta+V')
    }
  }
  for (const [name, give] of Object.entries(ways)) {
    await give()
    await page.waitForSelector('#tray img')
    t.equal(await ask(page), sample.answer, name)
    await page.click('#new')
  }

  await attach(page, 'notes.txt', Buffer.from('Some notes'))
  await page.locator('#notice', { hasText: /^notes\.txt is / }).waitFor()
  t.notMatch(await page.innerText('#notice'), /messages|browser/, 'what is no picture is named in plain words')
  t.equal(await page.locator('#tray li').count(), 0)
})

t.test('the map lies on the picture that the model saw, whatever the browser makes of the file', async t => {
  const page = await openPage(t, browser, server.url)
  const thumbnail = image => sharp(image).resize(24, 16, { fit: 'fill' }).removeAlpha().raw().toBuffer()
  const upright = await thumbnail(png)
  const files = {
    'turned.webp': await sharp(png).rotate(270).withMetadata({ orientation: 6 }).webp({ lossless: true }).toBuffer(),
    'scan.tiff': await sharp(png).tiff({ compression: 'lzw' }).toBuffer()
  }
  for (const [name, buffer] of Object.entries(files)) {
    await attach(page, name, buffer)
    t.equal(await ask(page), sample.answer, name)
    const url = await latest(page).locator('figure img').first().getAttribute('src')
    const shown = await thumbnail(Buffer.from(url.split(',')[1], 'base64'))
    t.ok(shown.every((value, index) => Math.abs(value - upright[index]) < 24))
    await page.click('#new')
  }
})

t.test('each page and frame pair has a map, also in a follow-up', async t => {
  const page = await openPage(t, browser, server.url)
  const clip = join(t.testdir(), 'clip.mp4')
  execFileSync('ffmpeg', ['-v', 'error', '-f', 'lavfi', '-i', 'testsrc=duration=2:size=128x96:rate=4', clip])
  await page.selectOption('#mode', 'vision')
  await page.click('#show-options')
  await page.fill('#max-tokens', '16')
  await attach(page, 'report.pdf', pdfOf([{ content: '0 0 72 72 re f' }, {}]))
  await page.locator('#tray', { hasText: '2 pages' }).waitFor()
  await ask(page)
  await page.setInputFiles('#file', clip)
  await ask(page)
  await latest(page).locator('figure').waitFor()
  t.match(await latest(page).locator('option').allTextContents(), [/^Page 1 of report/, /^Page 2 of report/, /^0\.\d s into clip/, /^1\.\d s into clip/])
})

t.test('the keyboard is enough', async t => {
  const page = await openPage(t, browser, server.url)
  const hasFocus = locator => locator.evaluate(element => element === document.activeElement)
  async function tabTo (locator, key = 'Tab') {
    for (let presses = 0; !await hasFocus(locator); presses++) {
      if (presses > 40) throw new Error(`${key} never reaches ${locator}`)
      await page.keyboard.press(key)
    }
  }
  await tabTo(button(page, sample.question))
  await page.keyboard.press('Space')
  t.equal(await answer(page), sample.answer)
  t.ok(await hasFocus(page.locator('#question')), 'a follow-up can be typed at once')

  await tabTo(button(page, 'Enlarge the picture'), 'Shift+Tab')
  await page.keyboard.press('Enter')
  await tabTo(page.getByRole('slider', { name: 'Map opacity' }), 'Shift+Tab')
  await page.keyboard.press('Escape')
  t.ok(await hasFocus(button(page, 'Enlarge the picture')))

  await tabTo(button(page, 'Edit'))
  await page.keyboard.press('Enter')
  await tabTo(page.getByRole('combobox', { name: 'Reasoning mode' }))
  await page.keyboard.press('ArrowDown')
  await tabTo(page.getByRole('textbox', { name: 'Question' }), 'Shift+Tab')
  await page.keyboard.press('Enter')
  await answer(page)
  t.match(await figures(page), 'text mode')
})

t.test('on a phone, a key is asked for beside its field, and the focus stays where it is put', async t => {
  const page = await openPage(t, browser, locked.url, PHONE)
  await page.getByText('This server needs an API key.').waitFor()
  await page.keyboard.type('wrong')
  await page.tap('#question')
  await page.locator('#key-error', { hasText: 'refused' }).waitFor()
  await page.keyboard.type('Hello')
  t.same([await page.inputValue('#key'), await page.inputValue('#question')], ['wrong', 'Hello'])

  await askSample(page)
  t.ok(await inView(page.locator('#key-error')))
  await page.fill('#key', ` ${KEY} `)
  await button(page, 'Ask again').click()
  t.equal(await answer(page), sample.answer)
  await page.locator('.trace figure').nth(1).waitFor()
  t.ok(await inView(page.locator('.answer')))
  t.notOk(await scrollsSideways(page))
  t.equal(await page.innerText('#key-error'), '')
  t.equal(await page.evaluate(() => window.localStorage.length + window.sessionStorage.length + document.cookie.length), 0)
})

t.test('a turn is copied as a short curl command that prints its reply', async t => {
  const page = await openPage(t, browser, locked.url, { permissions: ['clipboard-read', 'clipboard-write'] })
  await page.fill('#key', KEY)
  const folder = t.testdir({ 'my puzzle.png': png })
  async function runCopiedCommand () {
    await button(page, 'Copy as curl').click()
    await latest(page).getByText('Set SWIMBIRD_API_KEY').waitFor()
    const command = await page.evaluate(() => navigator.clipboard.readText())
    t.ok(command.length < 600 && !command.includes(KEY), command)
    await writeFile(join(folder, 'ask.sh'), command)
    const { stdout } = await promisify(execFile)('sh', ['ask.sh'], { cwd: folder, env: { PATH: process.env.PATH, SWIMBIRD_API_KEY: KEY } })
    return JSON.parse(stdout).choices[0].message.content
  }
  await askSample(page)
  t.equal(await runCopiedCommand(), sample.answer)
  await page.click('#new')
  await page.setInputFiles('#file', join(folder, 'my puzzle.png'))
  await ask(page)
  t.equal(await runCopiedCommand(), sample.answer)
  t.match(await latest(page).locator('.copied p').innerText(), 'a folder that holds my puzzle.png.')
})
