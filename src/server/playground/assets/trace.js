import { create, find, instantiate } from './dom.js'
import { pictureFigure } from './figure.js'
import { indentJson } from './indent-json.js'
import { MarkdownView } from './markdown.js'
import { count } from './words.js'

/** @typedef {import('./api.js').Segment} Segment */

/** @type {Record<string, string>} */
const SPAN_ENDINGS = { budget: ', stopped by its budget', max_tokens: ', cut short' }
const MOST_DOTS = 64
const LEAST_PAUSE_MILLISECONDS = 40

/** A reply's reasoning, spans and answer, in the order that the model made them. */
export class TraceView {
  /** @type {Segment[]} */
  #segments = []
  /** @type {Array<{ type: string, item: HTMLElement, markdown?: MarkdownView, shown?: Segment }>} */
  #views = []
  #lastSpan = -1
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer
  #pause = LEAST_PAUSE_MILLISECONDS
  #list
  #answerIsJson

  /**
   * @param {HTMLElement} list
   * @param {boolean} answerIsJson
   */
  constructor (list, answerIsJson) {
    this.#list = list
    this.#answerIsJson = answerIsJson
    list.replaceChildren()
  }

  /** @param {import('./api.js').Choice} choice */
  add ({ delta, latent, trace }) {
    if (delta.reasoning_content) this.#addText('reason', delta.reasoning_content)
    if (latent) {
      if (latent.span === this.#lastSpan) this.#segments.pop()
      this.#segments.push({ type: 'latent', length: latent.length })
      this.#lastSpan = latent.span
    }
    if (delta.content) this.#addText('answer', delta.content)
    // The finished trace has what deltas lack: maps, empty spans and why each span ended.
    if (trace) this.#segments = trace.filter(segment => segment.type === 'latent' || segment.text.trim())
    this.#timer ??= setTimeout(() => this.draw(), this.#pause)
  }

  draw () {
    clearTimeout(this.#timer)
    this.#timer = undefined
    const start = performance.now()
    const firstChange = this.#views.findIndex(({ type }, index) => type !== this.#segments[index]?.type)
    if (firstChange >= 0) for (const { item } of this.#views.splice(firstChange)) item.remove()
    this.#segments.forEach((segment, index) => this.#drawSegment(segment, index))
    // However long the reply grows, most of the time is left for the reader.
    this.#pause = Math.max(LEAST_PAUSE_MILLISECONDS, 4 * (performance.now() - start))
  }

  /** @param {import('./attachment.js').NamedPicture[]} pictures The prompt's, in order. */
  showMaps (pictures) {
    this.#segments.forEach((segment, index) => {
      if (segment.type !== 'latent' || segment.maps?.length !== pictures.length || pictures.length === 0) return
      this.#views[index]?.item.append(pictureFigure(pictures, segment.maps))
    })
  }

  /**
   * @param {'reason' | 'answer'} type
   * @param {string} text
   */
  #addText (type, text) {
    const last = this.#segments.at(-1)
    if (last?.type === type) this.#segments.splice(-1, 1, { type, text: last.text + text })
    else if (text.trim()) this.#segments.push({ type, text })
  }

  /**
   * @param {Segment} segment
   * @param {number} index
   */
  #drawSegment (segment, index) {
    const view = this.#views[index] ??= { type: segment.type, item: this.#list.appendChild(instantiate(`#${segment.type}-segment`)) }
    if (view.shown === segment) return
    view.shown = segment
    if (segment.type === 'latent') {
      find('.length', view.item).textContent = count(segment.length, 'step') + (SPAN_ENDINGS[segment.stopped_by ?? ''] ?? '')
      find('.steps', view.item).style.setProperty('--dots', String(Math.min(segment.length, MOST_DOTS)))
    } else if (segment.type === 'answer' && this.#answerIsJson) {
      find('.text', view.item).replaceChildren(create('pre', {}, indentJson(segment.text)))
    } else {
      view.markdown ??= new MarkdownView(find('.text', view.item))
      view.markdown.show(segment.text)
    }
  }
}
