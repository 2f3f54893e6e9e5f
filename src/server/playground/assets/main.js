import { fetchModelName } from './api.js'
import { find } from './dom.js'
import { needsKey, onKeyChange } from './key.js'
import { readSettings } from './options.js'
import { showSamples } from './samples.js'
import { Thread } from './thread.js'
import { Tray } from './tray.js'
import { messageOf } from './words.js'

/** @typedef {import('./turn.js').Question} Question */

/** @type {HTMLFormElement} */
const composer = find('#composer')
/** @type {HTMLTextAreaElement} */
const questionBox = find('#question')
const askButton = find('#ask')
const tray = new Tray()
const thread = new Thread()

/** @type {AbortController | undefined} */
let running

/** @param {AbortController | undefined} request */
function setRunning (request) {
  running = request
  askButton.textContent = request ? 'Stop' : 'Ask'
  document.body.classList.toggle('running', request !== undefined)
}

function stop () {
  running?.abort()
  setRunning(undefined)
}

/** @param {() => Question} takeQuestion Is called only if the question can be sent, so that a draft is never lost. */
async function ask (takeQuestion) {
  const settings = running ? undefined : readSettings()
  if (!settings) return
  const request = new AbortController()
  const turn = thread.add(takeQuestion(), settings)
  setRunning(request)
  // The sample or button that had the focus has gone. On a phone, the question box would raise the keyboard.
  if (!composer.contains(document.activeElement)) (window.matchMedia('(pointer: coarse)').matches ? askButton : questionBox).focus()
  await turn.run(request.signal)
  if (running === request) setRunning(undefined)
}

/** @returns {Question} */
function takeDraft () {
  const question = { text: questionBox.value.trim(), files: tray.files }
  questionBox.value = ''
  tray.clear()
  return question
}

function editLatest () {
  const { text, files } = thread.takeBack()
  questionBox.value = [text, questionBox.value].filter(Boolean).join('\n')
  tray.add(files)
  questionBox.focus()
}

/** @param {unknown} error */
function showError (error) {
  find('#notice').textContent = messageOf(error)
}

function showModel () {
  fetchModelName().then(name => { find('#model').textContent = name }, error => needsKey() || showError(error))
}

composer.addEventListener('submit', event => {
  event.preventDefault()
  if (questionBox.value.trim() || tray.files.length > 0) ask(takeDraft)
  else questionBox.focus()
})
askButton.addEventListener('click', event => {
  // The second click of a double click would stop what the first had asked.
  if (event.detail > 1) return event.preventDefault()
  if (!running) return
  event.preventDefault()
  stop()
})
questionBox.addEventListener('keydown', event => {
  // An input method's Enter confirms a word. Safari ends the composition first, and marks the key as 229.
  if (event.key !== 'Enter' || event.shiftKey || event.isComposing || event.keyCode === 229) return
  event.preventDefault()
  composer.requestSubmit()
})
document.addEventListener('keydown', event => {
  if (event.key === 'Escape' && !event.isComposing && !find('dialog[open]')) stop()
})
find('#thread').addEventListener('click', ({ target }) => {
  const { classList } = /** @type {Element} */ (target)
  if (classList.contains('again')) ask(() => thread.takeBack())
  if (classList.contains('edit')) editLatest()
})
find('#new').addEventListener('click', () => {
  stop()
  thread.startAnew()
  questionBox.focus()
})
find('#max-pixels').addEventListener('change', () => tray.refresh())
onKeyChange(() => {
  showModel()
  tray.refresh()
})

showModel()
showSamples(question => ask(() => question)).catch(showError)
