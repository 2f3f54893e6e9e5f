// Runs the chat template: on the event loop if that takes a few milliseconds at most, and otherwise on a thread.
import { messageOf } from '../../checkpoint/files.ts'
import type { TemplateSource } from '../../checkpoint/processor-config.ts'
import type { AddedToken } from '../../checkpoint/tokenizer-config.ts'
import { type ClaimOptions, FairSemaphore } from '../../memory/fair-semaphore.ts'
import { Overrun, Thread } from '../../threads/thread.ts'
import { ChatTemplate, type PromptPiece, type RenderOptions } from './template.ts'
import { type PaddedMessage, turnsOf } from './turns.ts'

/** Rough microseconds that the template takes for each. */
const COST = { part: 30, textCharacter: 0.005, jsonCharacter: 0.15 }
const MOST_INLINE_MICROSECONDS = 10_000

export interface RendererSetup {
  source: TemplateSource
  addedTokens: readonly AddedToken[]
  imageToken: number
}

export interface RenderJob extends RenderOptions {
  messages: readonly PaddedMessage[]
  /** Empty for none. */
  systemPrompt: string
}

type Rendered = PromptPiece[] | { refusal: string }

export function renderOrExplain (template: ChatTemplate, { messages, systemPrompt, ...options }: RenderJob): Rendered {
  try {
    return template.render(turnsOf(messages, systemPrompt, template.abilities), options)
  } catch (error) {
    return { refusal: messageOf(error) }
  }
}

function costOf ({ messages, tools, variables }: RenderJob): number {
  let cost = JSON.stringify([tools, variables]).length * COST.jsonCharacter
  for (const { content, toolCalls = [] } of messages) {
    for (const part of typeof content === 'string' ? [{ text: content }] : [{}, ...content]) {
      cost += COST.part + ('text' in part ? String(part.text).length * COST.textCharacter : 0)
    }
    for (const call of toolCalls) cost += COST.part + call.arguments.length * COST.jsonCharacter
  }
  return cost
}

export class Renderer {
  readonly template: ChatTemplate
  readonly #setup: RendererSetup
  readonly #turns = new FairSemaphore(1)
  #thread: Thread<RenderJob, Rendered> | undefined

  constructor (setup: RendererSetup) {
    this.#setup = setup
    this.template = new ChatTemplate(setup.source, setup.addedTokens, setup.imageToken)
  }

  async render (given: RenderJob, claim: ClaimOptions = {}): Promise<Rendered> {
    const job = this.template.abilities.takesTools || given.tools?.length === 0 ? given : { ...given, tools: [] }
    if (costOf(job) <= MOST_INLINE_MICROSECONDS) return renderOrExplain(this.template, job)
    return await this.#turns.run(1, claim, () => {
      if (this.#thread === undefined || this.#thread.failure !== undefined) this.#thread = new Thread(new URL('worker', import.meta.url), this.#setup)
      return this.#thread.ask(job)
    }).catch(error => error instanceof Overrun ? { refusal: 'that takes too much time or memory' } : Promise.reject(error))
  }

  async close (): Promise<void> {
    await this.#thread?.stop()
  }
}
