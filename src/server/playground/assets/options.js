// The controls that become a request's fields.
import { find } from './dom.js'
import { messageOf } from './words.js'

/** @typedef {{ system: string, fields: Record<string, unknown> }} Settings */

const panel = find('#options')
const toggle = find('#show-options')
/** @type {HTMLInputElement[]} */
const controls = [...panel.querySelectorAll(/** @type {'input'} */ ('input, select, textarea'))]
/** @type {HTMLTextAreaElement} */
const schemaBox = find('#schema')

/** @param {string} selector */
const textOf = selector => /** @type {HTMLInputElement} */ (find(selector)).value.trim()
/** @param {string} selector */
const numberOf = selector => textOf(selector) ? Number(textOf(selector)) : undefined

/** @param {boolean} open */
function showPanel (open) {
  panel.hidden = !open
  toggle.ariaExpanded = String(open)
}

function checkSchema () {
  let problem = ''
  try {
    if (JSON.parse(textOf('#schema') || '{}')?.constructor !== Object) problem = 'A schema is a JSON object, in braces.'
  } catch (error) {
    problem = `This is not JSON. ${messageOf(error)}`
  }
  schemaBox.setCustomValidity(problem)
  find('#schema-error').textContent = problem
}

/** Options that are out of sight still bind each question, so their button says so. */
function markToggle () {
  toggle.classList.toggle('in-use', controls.some(control => control.value.trim()))
}

export function pixelBounds () {
  const most = numberOf('#max-pixels')
  return { mm_processor_kwargs: most && { max_pixels: most } }
}

/** @returns {Settings | undefined} Nothing if a control is wrong, which is then pointed out. */
export function readSettings () {
  checkSchema()
  const wrong = controls.find(control => !control.validity.valid)
  showPanel(wrong !== undefined)
  if (wrong) {
    wrong.reportValidity()
    return undefined
  }
  const [mode, schema] = [textOf('#mode'), textOf('#schema')]
  return {
    system: textOf('#system'),
    fields: {
      ...(mode === 'none' ? { reasoning_effort: 'none' } : mode !== 'auto' && { reasoning_mode: mode }),
      ...(schema && { response_format: { type: 'json_schema', json_schema: { name: 'answer', schema: JSON.parse(schema) } } }),
      temperature: numberOf('#temperature'),
      max_tokens: numberOf('#max-tokens'),
      ...pixelBounds()
    }
  }
}

toggle.addEventListener('click', () => {
  const opening = toggle.ariaExpanded === 'false'
  showPanel(opening)
  if (opening) controls[0]?.focus()
})
schemaBox.addEventListener('change', checkSchema)
panel.addEventListener('input', markToggle)
// Browsers restore a form's values on reload.
window.addEventListener('pageshow', markToggle)
