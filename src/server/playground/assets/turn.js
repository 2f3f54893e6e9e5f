import { CHAT_PATH, streamReply } from './api.js'
import { curlCommand } from './curl.js'
import { create, find, instantiate } from './dom.js'
import { fileCard } from './file-card.js'
import { needsKey } from './key.js'
import { Progress } from './progress.js'
import { inPlainWords, requestBody } from './request.js'
import { TraceView } from './trace.js'
import { messageOf } from './words.js'

/**
 * @typedef {import('./attachment.js').Attachment} Attachment
 * @typedef {{ text: string, files: Attachment[] }} Question
 * @typedef {import('./request.js').Message & { files?: Attachment[] }} Message
 */

/** One question on the page, with its reply and the request that it was sent as. */
export class Turn {
  element = instantiate('#turn')
  #answer = ''
  #failed = false
  /** @type {Message[]} */
  #sent
  #fields

  /**
   * @param {Question} question
   * @param {Message[]} history
   * @param {import('./options.js').Settings} settings
   */
  constructor (question, history, { system, fields }) {
    this.question = question
    this.#sent = [...history, { role: 'user', ...question }]
    if (system) this.#sent.unshift({ role: 'system', text: system })
    this.#fields = fields
    find('h2', this.element).textContent = question.text
    find('ul', this.element).append(...question.files.map(file => fileCard(file, file.read(fields))))
    find('.copy', this.element).addEventListener('click', () => this.#copy(this.#answer))
    find('.copy-curl', this.element).addEventListener('click', () => this.#copyCurl())
  }

  /** What later questions are told of this one. A stopped reply counts as far as it came. @returns {Message[]} */
  get history () {
    if (this.#failed) return []
    /** @type {Message} */
    const asked = { role: 'user', ...this.question }
    return this.#answer ? [asked, { role: 'assistant', text: this.#answer }] : [asked]
  }

  /** Resolves when the reply has ended, in whatever way. @param {AbortSignal} signal */
  async run (signal) {
    const files = this.#sent.flatMap(message => message.files ?? [])
    const trace = new TraceView(find('.trace', this.element), 'response_format' in this.#fields)
    const progress = new Progress(this.element)
    let ending
    try {
      await Promise.all(files.map(file => file.loaded))
      const request = requestBody(this.#sent, { ...this.#fields, return_latent_maps: files.length > 0 })
      for await (const chunk of streamReply(request, signal)) {
        signal.throwIfAborted()
        progress.add(chunk)
        for (const choice of chunk.choices) {
          trace.add(choice)
          this.#answer += choice.delta.content ?? ''
        }
      }
    } catch (error) {
      this.#failed = !signal.aborted
      ending = this.#failed ? 'Failed, and left out of the conversation' : 'Stopped'
      if (this.#failed) this.#showError(inPlainWords(messageOf(error), this.#sent))
    }
    trace.draw()
    progress.end(ending)
    find('.copy', this.element).hidden = !this.#answer
    if (ending) return
    Promise.all(files.map(file => file.read(this.#fields))).then(
      readings => trace.showMaps(readings.flatMap(reading => reading.pictures)),
      error => this.#showError(`The maps cannot be shown. ${messageOf(error)}`))
  }

  /** @param {string} problem */
  #showError (problem) {
    find('.error', this.element).textContent = problem
  }

  async #copyCurl () {
    const url = new URL(CHAT_PATH, window.location.href).href
    const { command, reads } = curlCommand(url, this.#sent, this.#fields, needsKey())
    const names = [...reads].flatMap(([name, file], index) => [
      index === 0 ? ' Run it in a folder that holds ' : ', ',
      file.origin.onDisk && name === file.name
        ? name
        : create('a', { href: URL.createObjectURL(file.file), download: name }, `${name} (save it)`)
    ])
    await this.#copy(command, [...names, reads.size > 0 ? '.' : '', needsKey() ? ' Set SWIMBIRD_API_KEY to your key first.' : ''])
  }

  /**
   * @param {string} text
   * @param {Array<Node | string>} [advice] With advice, the text is shown as well.
   */
  async #copy (text, advice) {
    /** @type {HTMLTextAreaElement} */
    const box = find('.copied textarea', this.element)
    // Browsers withhold the clipboard from plain HTTP beyond localhost.
    const copied = await navigator.clipboard?.writeText(text).then(() => true, () => false)
    find('.copied', this.element).hidden = false
    find('.copied p', this.element).replaceChildren(copied ? 'Copied.' : 'Copy the selected text.', ...advice ?? [])
    Object.assign(box, { value: text, hidden: copied && !advice })
    if (copied) return
    box.focus()
    box.select()
  }
}
