import { find } from './dom.js'
import { count, duration } from './words.js'

const SILENCE_MILLISECONDS = 5000
const TICK_MILLISECONDS = 100

/** A reply's status and figures. Its clock is the page's own, so it runs on when the server does not. */
export class Progress {
  #askedAt = performance.now()
  #heardAt = this.#askedAt
  /** @type {number | undefined} */
  #firstStepAt
  /** @type {import('./api.js').Choice | undefined} */
  #finished
  /** @type {import('./api.js').Usage | undefined} */
  #usage
  #clock = setInterval(() => this.#tick(), TICK_MILLISECONDS)
  #status
  #figures

  /** @param {HTMLElement} turn */
  constructor (turn) {
    this.#status = find('.status', turn)
    this.#figures = find('.figures', turn)
    this.#tick()
  }

  /** @param {import('./api.js').Chunk} chunk */
  add ({ choices: [choice], usage }) {
    this.#heardAt = performance.now()
    this.#firstStepAt ??= this.#heardAt
    if (choice?.finish_reason) this.#finished = choice
    if (usage) this.#usage = usage
  }

  /** @param {string} [failure] */
  end (failure) {
    clearInterval(this.#clock)
    const [finished, usage] = [this.#finished, this.#usage]
    const total = performance.now() - this.#askedAt
    this.#show(failure ?? (finished?.finish_reason === 'length' ? 'Cut short by the length limit' : 'Done'), [
      finished && `${finished.reasoning_mode} mode`,
      finished && count(finished.latent_length ?? 0, 'latent step'),
      this.#firstStepAt !== undefined && `first step ${duration(this.#firstStepAt - this.#askedAt)}`,
      `total ${duration(total)}`,
      // Over the whole wait: a fast reply reaches the browser in one piece, with no time between its steps.
      usage && `${(1000 * usage.completion_tokens / total).toFixed(1)} steps/s`,
      usage && `${usage.prompt_tokens_details.cached_tokens} of ${count(usage.prompt_tokens, 'token')} cached`
    ])
  }

  #tick () {
    const now = performance.now()
    const silence = now - this.#heardAt
    const clock = `${((now - this.#askedAt) / 1000).toFixed(1)} s`
    if (this.#firstStepAt === undefined) this.#show('Waiting for the first step…', [clock])
    else if (silence < SILENCE_MILLISECONDS) this.#show('Thinking…', [clock])
    else this.#show('The server has gone silent', [clock, `nothing for ${Math.floor(silence / 1000)} s`])
  }

  /**
   * @param {string} status
   * @param {unknown[]} figures
   */
  #show (status, figures) {
    // A screen reader speaks the status each time that it is set.
    if (this.#status.textContent !== status) this.#status.textContent = status
    this.#figures.textContent = figures.filter(Boolean).map(figure => String(figure).replaceAll(' ', '\u00a0')).join(' · ')
  }
}
