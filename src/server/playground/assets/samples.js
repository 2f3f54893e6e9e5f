import { Attachment } from './attachment.js'
import { create, find } from './dom.js'

/** @param {string} path @returns {Promise<Attachment>} */
async function fetchPicture (path) {
  const response = await fetch(`playground/${path}`)
  const file = new File([await response.blob()], path.replace(/.*\//, ''), { type: 'image/png' })
  const attachment = new Attachment(file, { address: response.url })
  await attachment.loaded
  return attachment
}

/**
 * The demo model's puzzles, as buttons.
 * @param {(question: import('./turn.js').Question) => void} ask
 */
export async function showSamples (ask) {
  /** @type {Array<{ image?: string, question: string }>} */
  const samples = await (await fetch('playground/samples.json')).json()
  find('#samples').append(...await Promise.all(samples.map(async ({ image, question: text }) => {
    const picture = image ? await fetchPicture(image) : undefined
    const cover = picture ? create('img', { src: picture.url, alt: '' }) : create('span', { ariaHidden: 'true' }, 'Aa')
    return create('button', { type: 'button', onclick: () => ask({ text, files: picture ? [picture] : [] }) }, cover, text)
  })))
}
