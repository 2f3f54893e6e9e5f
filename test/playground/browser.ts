import { existsSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { chromium } from 'playwright-core'

/** The browser in CHROMIUM_PATH, or else on PATH. */
export function launchChromium () {
  const executablePath = process.env.CHROMIUM_PATH ?? process.env.PATH.split(delimiter)
    .flatMap(folder => ['chromium', 'chromium-browser', 'google-chrome'].map(name => join(folder, name)))
    .find(existsSync)
  if (!executablePath) throw new Error('Install Chromium, or set CHROMIUM_PATH.')
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] })
}

/** Opens the playground. The test fails on any uncaught error, broken policy or request to another origin. */
export async function openPage (t, browser, url, options = {}) {
  const page = await browser.newPage(options)
  const faults = []
  page.on('pageerror', error => faults.push(error.message))
  page.on('console', message => /Content Security|Trusted/i.test(message.text()) && faults.push(message.text()))
  page.on('request', request => !request.url().startsWith(url) && !/^(data|blob):/.test(request.url()) && faults.push(request.url()))
  t.teardown(async () => {
    await page.close()
    if (faults.length > 0) throw new Error(faults.join('\n'))
  })
  await page.goto(url)
  await page.waitForSelector('#samples button')
  return page
}

export const latest = page => page.locator('.turn').last()

export const statusIs = (page, text) => latest(page).locator('.status', { hasText: text }).waitFor()

/** The latest trace as [kind, text or length]. */
export const shownTrace = page => latest(page).locator('.trace > li').evaluateAll(items => items.map(item =>
  [item.className, item.querySelector('.text, .length').textContent.trim()]))

/** Whether all of it is on the screen with nothing over it, once the page has had time to scroll. */
export const inView = locator => locator.evaluate(async element => {
  for (let frame = 0; frame < 2; frame++) await new Promise(resolve => window.requestAnimationFrame(resolve))
  const { left, width, top, bottom } = element.getBoundingClientRect()
  return [top + 2, bottom - 2].every(y => element.contains(document.elementFromPoint(left + width / 2, y)))
})

export const scrollsSideways = page => page.evaluate(() =>
  [document.documentElement, document.querySelector('main')].some(box => box.scrollWidth > box.clientWidth))

export const PHONE = { viewport: { width: 320, height: 640 }, isMobile: true, hasTouch: true }
