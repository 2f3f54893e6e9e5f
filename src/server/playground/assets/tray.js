import { Refused } from './api.js'
import { Attachment } from './attachment.js'
import { create, find } from './dom.js'
import { fileCard } from './file-card.js'
import { pixelBounds } from './options.js'

/** The files that the next question will carry, and each way of adding one. */
export class Tray {
  /** @type {Map<Attachment, HTMLElement>} */
  #cards = new Map()
  #pasted = 0

  constructor () {
    /** @type {HTMLInputElement} */
    const input = find('#file')
    find('#attach').addEventListener('click', () => input.click())
    input.addEventListener('change', () => {
      this.#addFromDisk(input.files ?? [])
      input.value = '' // So that the same file can be picked again.
    })
    document.addEventListener('paste', event => this.#paste(event))
    for (const type of /** @type {const} */ (['dragover', 'dragleave', 'drop'])) {
      document.addEventListener(type, event => {
        if (!event.dataTransfer?.types.includes('Files')) return
        event.preventDefault()
        document.body.classList.toggle('dragging', type === 'dragover')
        if (type === 'drop') this.#addFromDisk(event.dataTransfer.files)
      })
    }
  }

  get files () {
    return [...this.#cards.keys()]
  }

  /** @param {Attachment[]} files */
  add (files) {
    find('#notice').replaceChildren()
    for (const file of files) this.#show(file)
  }

  /** Has the server read the files again, after a change of key or of pixel bounds. */
  refresh () {
    this.add(this.files)
  }

  clear () {
    this.#cards.clear()
    find('#tray').replaceChildren()
    find('#notice').replaceChildren()
  }

  /** @param {Attachment} file */
  #show (file) {
    const reading = file.read(pixelBounds())
    const card = fileCard(file, reading)
    const remove = create('button', { type: 'button', className: 'remove', ariaLabel: `Remove ${file.name}` }, '×')
    remove.addEventListener('click', () => {
      this.#remove(file)
      file.drop()
      find('#attach').focus()
    })
    card.append(remove)
    const earlier = this.#cards.get(file)
    if (earlier) earlier.replaceWith(card)
    else find('#tray').append(card)
    this.#cards.set(file, card)
    reading.catch(error => {
      if (this.#cards.get(file) !== card) return
      find('#notice').append(create('span', {}, error.message))
      if (error instanceof Refused) this.#remove(file)
    })
  }

  /** @param {Attachment} file */
  #remove (file) {
    this.#cards.get(file)?.remove()
    this.#cards.delete(file)
  }

  /** @param {Iterable<File>} files */
  #addFromDisk (files) {
    this.add([...files].map(file => new Attachment(file, { onDisk: true })))
  }

  /** @param {ClipboardEvent} event */
  #paste (event) {
    // Office programs copy text with a picture of it. In a text box, the text is what is meant.
    const { types = [], files = [] } = event.clipboardData ?? {}
    const isText = event.target instanceof window.HTMLTextAreaElement && types.some(type => type === 'text/rtf')
    if (files.length === 0 || isText) return
    event.preventDefault()
    this.add([...files].map(file => {
      // Browsers give every pasted picture the same name.
      const name = file.name.replace(/^image(?=\.)/, () => `pasted-${++this.#pasted}`)
      return new Attachment(new File([file], name, { type: file.type }), { onDisk: name === file.name })
    }))
  }
}
