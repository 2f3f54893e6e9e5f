import { fetchPictures, Refused } from './api.js'
import { inPlainWords, requestBody } from './request.js'
import { messageOf } from './words.js'

/**
 * @typedef {import('./api.js').Picture & { label: string }} NamedPicture
 * @typedef {{ tokens: number, pictures: NamedPicture[] }} Reading
 */

/** Browsers hold no string much above twice this, and base64 adds a third. */
const MOST_MEBIBYTES = 256

/** @param {File} file @returns {import('./request.js').SentFile['kind']} */
function kindOf ({ name, type }) {
  if (type === 'application/pdf' || /\.pdf$/i.test(name)) return 'document'
  return type.startsWith('video/') || /\.(mp4|mov|webm)$/i.test(name) ? 'video' : 'picture'
}

/** @param {File} file @returns {Promise<string>} */
function readDataUrl (file) {
  return new Promise((resolve, reject) => {
    if (file.size > MOST_MEBIBYTES * 2 ** 20) throw new Error(`${file.name} is larger than the ${MOST_MEBIBYTES} MiB that this page can send.`)
    if (file.size === 0) throw new Error(`${file.name} is empty, or is a folder.`)
    const reader = new window.FileReader()
    reader.onload = () => resolve(String(reader.result))
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Is it a folder?`))
    reader.readAsDataURL(file)
  })
}

/** A file for the model. Only the server decodes it, so the page shows what the model sees, in any format. */
export class Attachment {
  url = ''
  /** @type {{ bounds: string, result: Promise<Reading> } | undefined} */
  #reading
  #dropped = new AbortController()

  /**
   * @param {File} file
   * @param {{ onDisk?: boolean, address?: string }} origin With neither, the page has the only copy.
   */
  constructor (file, origin) {
    this.file = file
    this.name = file.name
    this.kind = kindOf(file)
    this.origin = origin
    /** Resolves once `url` is set. */
    this.loaded = readDataUrl(file).then(url => { this.url = url }, error => { throw new Refused(error.message) })
  }

  /**
   * Asks the server what the model would see. A failure is not kept, so the next call asks again.
   * @param {Record<string, unknown>} fields A request's, of which the pixel bounds matter.
   */
  read ({ mm_processor_kwargs: bounds }) {
    if (this.#reading?.bounds !== JSON.stringify([bounds])) {
      const reading = this.#reading = { bounds: JSON.stringify([bounds]), result: this.#fetchReading(bounds) }
      reading.result.catch(() => { if (this.#reading === reading) this.#reading = undefined })
    }
    return this.#reading.result
  }

  /** Stops the server's work on a file that is no longer wanted. */
  drop () {
    this.#dropped.abort()
    this.#dropped = new AbortController()
  }

  /** @param {unknown} bounds @returns {Promise<Reading>} */
  async #fetchReading (bounds) {
    const { signal } = this.#dropped
    await this.loaded
    /** @type {import('./request.js').Message[]} */
    const messages = [{ role: 'user', text: '', files: [this] }]
    const reply = await fetchPictures(requestBody(messages, { mm_processor_kwargs: bounds }), signal).catch(error => {
      const problem = inPlainWords(messageOf(error), messages)
      error.message = problem.includes(this.name) ? problem : `${this.name}: ${problem}`
      throw error
    })
    const pictures = reply.pictures.map((picture, index, all) => {
      const place = picture.seconds === undefined ? `Page ${index + 1} of` : `${picture.seconds.toFixed(1)} s into`
      return { ...picture, label: all.length === 1 ? this.name : `${place} ${this.name}` }
    })
    return { tokens: reply.image_tokens, pictures }
  }
}
