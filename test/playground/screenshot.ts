// Remakes the README's picture: node --import tsx test/playground/screenshot.ts
import { fileURLToPath } from 'node:url'
import { startServer } from '../helpers/server.ts'
import { launchChromium } from './browser.ts'

const server = await startServer({ checkpoint: 'demo' })
const browser = await launchChromium()
const page = await browser.newPage({ viewport: { width: 1000, height: 800 }, deviceScaleFactor: 1.5 })
await page.goto(server.url)
await page.getByRole('button', { name: 'Add the number' }).click()
await page.waitForSelector('.trace figure')
await page.screenshot({ path: fileURLToPath(new URL('../../docs/playground.png', import.meta.url)) })
await browser.close()
await server.close()
