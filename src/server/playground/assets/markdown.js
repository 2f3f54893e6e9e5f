import DOMPurify from 'dompurify'
import { create } from './dom.js'
import { markdown } from './markdown-syntax.js'

/** Nothing here can run, and nothing has an address but a link. */
const ALLOWED = {
  ALLOWED_TAGS: 'a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre span strong table tbody td th thead tr ul'.split(' '),
  ALLOWED_ATTR: ['align', 'data-math', 'href', 'start'],
  ADD_URI_SAFE_ATTR: ['align', 'data-math', 'start'],
  ALLOWED_URI_REGEXP: /^(https?:\/\/|mailto:)/i,
  ALLOW_ARIA_ATTR: false,
  ALLOW_DATA_ATTR: false
}

/** @type {typeof import('katex').default | undefined} */
let katex

/** TeX that KaTeX cannot read stays as it was written. @param {HTMLElement} element */
async function typeset (element) {
  const tex = element.textContent
  try {
    katex ??= (await import('katex')).default
    katex.render(tex, element, { displayMode: element.dataset.math === 'display', trust: false, strict: false, maxSize: 20 })
  } catch {
    element.replaceChildren(create('code', {}, tex))
  }
}

/** @param {import('marked').Token} block */
function render (block) {
  const html = markdown.parser([block])
  const fragment = /** @type {DocumentFragment} */ (DOMPurify.sanitize(html, { ...ALLOWED, RETURN_DOM_FRAGMENT: true }))
  for (const link of fragment.querySelectorAll('a')) Object.assign(link, { target: '_blank', rel: 'noreferrer', title: link.href })
  for (const formula of fragment.querySelectorAll('span')) typeset(formula)
  return create('div', {}, fragment)
}

/** Text that grows. Only blocks that changed are drawn again, which is quick and leaves a selection alone. */
export class MarkdownView {
  /** The source of each child. @type {string[]} */
  #shown = []
  #element

  /** @param {HTMLElement} element */
  constructor (element) {
    this.#element = element
  }

  /** @param {string} text */
  show (text) {
    try {
      const blocks = markdown.lexer(text).filter(block => block.type !== 'space')
      const firstChange = this.#shown.findIndex((source, index) => source !== blocks[index]?.raw)
      const kept = firstChange < 0 ? this.#shown.length : firstChange
      while (this.#element.childNodes.length > kept) this.#element.lastChild?.remove()
      for (const block of blocks.slice(kept)) this.#element.append(render(block))
      this.#shown = blocks.map(block => block.raw)
    } catch {
      // A model that repeats itself can nest quotes or lists deeper than the parser's stack.
      this.#element.replaceChildren(create('pre', {}, text))
      this.#shown = []
    }
  }
}
