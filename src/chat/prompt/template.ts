import { Template } from '@huggingface/jinja'
import { CheckpointError, messageOf } from '../../checkpoint/files.ts'
import type { TemplateSource } from '../../checkpoint/processor-config.ts'
import type { AddedToken } from '../../checkpoint/tokenizer-config.ts'
import { ROLES, type Tool } from '../types.ts'
import type { TemplateAbilities, Turn } from './turns.ts'

// In the template's source, each control token is swapped for a lone low surrogate. Users' text is made well formed
// and so has none, which leaves no way to type a control token, however the text is split across parts.
const FIRST_MARK = 0xdc00
// The look-behind skips the halves of pairs, four times as fast as the u flag does.
const MARK = /([\udc00-\udfff])(?<![\ud800-\udbff].)/
/** Put after the text that is to be continued. The prompt ends there. */
const CUT_MARK = '\udfff'
const PROBE = 'a probe'

/** Text, or a control token's id. */
export type PromptPiece = string | number

export interface RenderOptions {
  tools?: readonly Tool[]
  variables?: Record<string, unknown>
  /** After the last turn: the start of the assistant's, nothing, or not even its own end. */
  ending?: 'new turn' | 'closed' | 'open'
}

/** JSON.stringify writes a lone surrogate as an escape, and no other character so. */
const wellFormed = <T>(value: T): T =>
  JSON.parse(JSON.stringify(value).replace(/\\\\|\\ud[89a-f]../g, found => (found.length === 2 ? found : '\ufffd')))

function withCutMark (turns: readonly Turn[]): Turn[] {
  const { content, ...last } = turns.at(-1) as Turn
  return turns.with(-1, { ...last, content: typeof content === 'string' ? content + CUT_MARK : [...content, { type: 'text', text: CUT_MARK }] })
}

export class ChatTemplate {
  readonly abilities: TemplateAbilities
  /** Qwen's template silently leaves out the images of system and assistant messages. */
  readonly rolesWithImages: ReadonlySet<Turn['role']>
  readonly #template: Template
  readonly #markedTokens: number[] = []

  constructor ({ file, text }: TemplateSource, addedTokens: readonly AddedToken[], imageToken: number) {
    for (const { id, content } of addedTokens.filter(token => token.special && text.includes(token.content))) {
      text = text.replaceAll(content, String.fromCharCode(FIRST_MARK + this.#markedTokens.length))
      this.#markedTokens.push(id)
    }
    const question: Turn = { role: 'user', content: 'question' }
    try {
      this.#template = new Template(text)
      this.render([question])
    } catch (error) {
      throw new CheckpointError(`${file}: the chat template does not run: ${messageOf(error)}`)
    }
    const shows = (turns: Turn[], options?: RenderOptions): boolean =>
      this.#probe(turns, options).some(piece => typeof piece === 'string' && piece.includes(PROBE))
    const call: Turn = { role: 'assistant', content: '', tool_calls: [{ type: 'function', function: { name: PROBE, arguments: '{}' } }] }
    const writesCalls = shows([question, call, question])
    this.abilities = {
      takesTools: shows([question], { tools: [{ name: PROBE }] }),
      writesCalls,
      // A template that knows no calls would at best write "tool" as a role that its model has never seen.
      writesResults: writesCalls && shows([question, { role: 'tool', content: PROBE }]),
      keepsLaterSystemMessages: shows([question, { role: 'system', content: PROBE }, question])
    }
    this.rolesWithImages = new Set(ROLES.filter(role => {
      const turn: Turn = { role: role === 'tool' && !this.abilities.writesResults ? 'user' : role, content: [{ type: 'image' }] }
      const turns = [...(turn.role === 'assistant' || turn.role === 'tool' ? [question] : []), turn, question]
      return this.#probe(turns).filter(piece => piece === imageToken).length === 1
    }))
    if (!this.rolesWithImages.has('user')) {
      throw new CheckpointError(`${file}: the chat template does not write one <|image_pad|> for an image`)
    }
  }

  /** The turns' text must be well formed. Each image or video is one pad token. Throws if the template does. */
  render (turns: readonly Turn[], { tools = [], variables, ending = 'new turn' }: RenderOptions = {}): PromptPiece[] {
    const functions = tools.map(({ name, description, parameters }) => ({ type: 'function', function: { name, description, parameters } }))
    const own = {
      messages: ending === 'open' ? withCutMark(turns) : turns,
      tools: tools.length === 0 ? undefined : wellFormed(functions),
      add_generation_prompt: ending === 'new turn'
    }
    const rendered = this.#template.render(variables === undefined ? own : Object.assign(wellFormed(variables), own))
    const pieces = rendered.split(MARK)
    const end = ending === 'open' ? pieces.indexOf(CUT_MARK) : pieces.length
    if (end === -1) throw new Error('it leaves out the last message')
    return pieces.slice(0, end)
      .map((piece, index) => index % 2 === 0 ? piece : (this.#markedTokens[piece.charCodeAt(0) - FIRST_MARK] as number))
      .filter(piece => piece !== '')
  }

  #probe (turns: readonly Turn[], options?: RenderOptions): PromptPiece[] {
    try {
      return this.render(turns, options)
    } catch {
      return []
    }
  }
}
