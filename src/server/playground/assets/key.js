// The API key's field, which appears once the server asks for a key. The key is never stored.
import { find } from './dom.js'

/** @type {HTMLInputElement} */
const box = find('#key')
const form = find('#key-form')

export const needsKey = () => !form.hidden

/** @returns {Record<string, string>} */
export function authorization () {
  // A header holds bytes, not text.
  const bytes = String.fromCharCode(...new TextEncoder().encode(box.value.trim()))
  return bytes ? { authorization: `Bearer ${bytes}` } : {}
}

/**
 * @param {Record<string, string>} sent
 * @param {string} problem
 */
function showVerdict (sent, problem) {
  // It may be on a key that has since been replaced.
  if (sent.authorization !== authorization().authorization) return
  find('#key-error').textContent = problem
  box.ariaInvalid = String(problem !== '')
}

/** @param {Record<string, string>} sent */
export const showKeyAccepted = sent => showVerdict(sent, '')

/** @param {Record<string, string>} sent */
export function showKeyRefused (sent) {
  const problem = sent.authorization ? 'The server refused this API key.' : 'This server needs an API key.'
  showVerdict(sent, problem)
  if (form.hidden) {
    form.hidden = false
    if (document.activeElement === document.body) box.focus()
  }
  return problem
}

/** @param {() => void} listener */
export function onKeyChange (listener) {
  box.addEventListener('change', listener)
  form.addEventListener('submit', event => {
    event.preventDefault()
    find('#question').focus()
  })
}
