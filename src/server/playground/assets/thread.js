import { create, find } from './dom.js'
import { Turn } from './turn.js'

/** How near its end the thread counts as read to the end. */
const END_PIXELS = 24

/** The conversation. Earlier ones stay above it, to be read and copied. */
export class Thread {
  /** @type {Turn[]} */
  #turns = []
  #welcome = find('#welcome')
  #following = false

  constructor () {
    const scroller = find('main')
    let lastTop = 0
    // Only a move upwards stops the following: growth also leaves the end behind, for a moment.
    scroller.addEventListener('scroll', () => {
      const { scrollTop, scrollHeight, clientHeight } = scroller
      if (scrollHeight - scrollTop - clientHeight < END_PIXELS) this.#following = true
      else if (scrollTop < lastTop) this.#following = false
      lastTop = scrollTop
    })
    // What the reader unfolds stays where it is.
    scroller.addEventListener('click', event => {
      if (/** @type {Element} */ (event.target).closest('summary')) this.#following = false
    })
    const growth = new window.ResizeObserver(() => { if (this.#following) scroller.scrollTop = scroller.scrollHeight })
    growth.observe(scroller)
    growth.observe(find('#thread'))
  }

  /**
   * @param {import('./turn.js').Question} question
   * @param {import('./options.js').Settings} settings
   */
  add (question, settings) {
    const turn = new Turn(question, this.#turns.flatMap(turn => turn.history), settings)
    this.#turns.push(turn)
    this.#welcome.before(turn.element)
    this.#showWelcome(false)
    return turn
  }

  /** Takes the latest turn off the page, and returns its question. */
  takeBack () {
    const { element, question } = /** @type {Turn} */ (this.#turns.pop())
    element.remove()
    this.#showWelcome(this.#turns.length === 0)
    return question
  }

  startAnew () {
    this.#turns = []
    this.#welcome.before(create('p', { className: 'divider muted' }, 'New conversation: the model sees nothing above this line'))
    this.#showWelcome(true)
  }

  /** @param {boolean} shown */
  #showWelcome (shown) {
    this.#welcome.hidden = !shown
    find('#new').toggleAttribute('disabled', shown)
    find('#question').setAttribute('placeholder', shown ? 'Ask a question' : 'Ask a follow-up')
    this.#following = true
    find('main').scrollTop = find('main').scrollHeight
  }
}
