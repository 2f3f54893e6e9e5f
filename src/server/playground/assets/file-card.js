import { create, find, instantiate } from './dom.js'
import { openViewer } from './figure.js'
import { count } from './words.js'

/**
 * A file's name and, once the server has read it, its first picture and what it costs.
 * @param {import('./attachment.js').Attachment} file
 * @param {Promise<import('./attachment.js').Reading>} reading
 */
export function fileCard ({ name, kind }, reading) {
  const card = instantiate('#file-card')
  /** @type {HTMLButtonElement} */
  const thumbnail = find('.thumbnail', card)
  const facts = find('.facts', card)
  Object.assign(find('.name', card), { textContent: name, title: name })
  thumbnail.ariaLabel = `Show ${name} as the model sees it`
  facts.textContent = 'Reading…'
  reading.then(({ tokens, pictures }) => {
    const { url, width, height } = /** @type {import('./api.js').Picture} */ (pictures[0])
    const extent = kind === 'picture' && pictures.length === 1
      ? `${width} × ${height}`
      : count(pictures.length, kind === 'video' ? 'frame pair' : 'page')
    facts.textContent = `${extent} · ${count(tokens, 'token')}`
    thumbnail.append(create('img', { src: url, alt: '' }))
    thumbnail.disabled = false
    thumbnail.addEventListener('click', () => openViewer(pictures))
  }, () => { facts.textContent = 'Not read yet' })
  return card
}
