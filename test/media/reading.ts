import assert from 'node:assert/strict'
import { spawnSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { loadPixels, MediaReader } from '../../src/media/reader.ts'

/** Such a test is skipped without it, except in CI. */
export const needsFfmpeg = { skip: spawnSync('ffmpeg', ['-version']).status !== 0 && !process.env.CI && 'ffmpeg is not installed' }
export const source = 'messages[0].content[1]'
export const fixture = name => readFileSync(join(import.meta.dirname, '../fixtures/media', name))

/** With tokens of one pixel and no bounds, nothing is resized. */
const UNRESIZED = { tokenSide: 1, minPixels: 0, maxPixels: Infinity }
export const VIDEO = { minPixels: 0, maxPixels: Infinity, fps: 2, minFrames: 4, maxFrames: 768 }

export const newReader = (settings = {}) => new MediaReader({ ...UNRESIZED, video: VIDEO, ...settings })

export async function inspect (part, request = {}, reader = newReader()) {
  part = await part
  return await reader.inspect([{ source, ...(part instanceof Uint8Array ? { type: 'image', data: part } : part) }], request)
}

/** Each picture of a file or part, with its pixels. */
export async function readAll (part, request?, reader?) {
  const media = await inspect(part, request, reader)
  const pixels = await loadPixels(media)
  return media[0].pictures.map((picture, index) => {
    assert.equal(pixels[index].length, picture.bytes)
    return { ...picture, pixels: pixels[index] }
  })
}

export const read = async (part, request?, reader?) => (await readAll(part, request, reader))[0]

export function meanDifference (a, b) {
  assert.equal(a.length, b.length)
  return a.reduce((sum, value, index) => sum + Math.abs(value - b[index]), 0) / a.length
}

/** An account that lends at once, and notes what it lent. */
export function watchedAccount () {
  const account = {
    loans: [],
    owed: 0,
    reserve () {},
    async borrow (bytes) {
      account.loans.push(bytes)
      account.owed += bytes
      return () => { account.owed -= bytes }
    }
  }
  return account
}
