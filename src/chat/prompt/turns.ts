// Turns a conversation into what a chat template takes.
import type { Media } from '../../media/types.ts'
import { CALL_CLOSE, CALL_OPEN } from '../reply/tags.ts'
import type { ContentPart, Message, ToolCall } from '../types.ts'

/** A caller's system text that names it explains the modes itself. */
const LATENT_MARKER = '<|latent_start|>'
const JSON_PIECES = /"[^"\\]*(?:\\.[^"\\]*)*"|[,:]|\s+/g

export type TurnPart = { type: 'text', text: string } | { type: 'image' | 'video' }

/** With a pad in place of each picture, page or video. */
export type PaddedMessage = Omit<Message, 'content'> & { content: string | TurnPart[] }

export interface Turn {
  role: Message['role']
  content: string | TurnPart[]
  tool_calls?: Array<{ type: 'function', id?: string, function: { name: string, arguments: string } }>
  tool_call_id?: string
}

/** What a template does with a conversation, as found by trying it. What it would drop, we write in Qwen's form. */
export interface TemplateAbilities {
  takesTools: boolean
  writesCalls: boolean
  writesResults: boolean
  keepsLaterSystemMessages: boolean
}

const partsOf = (content: Turn['content']): TurnPart[] => (typeof content === 'string' ? [{ type: 'text', text: content }] : content)
export const textOf = ({ content }: Pick<Turn | Message, 'content'>): string =>
  typeof content === 'string' ? content : content.map(part => (part.type === 'text' ? part.text : '')).join('')

/** As Python's json.dumps would, which is how the model saw calls. Parsing and writing again would round long numbers. */
function spaced (json: string): string {
  try {
    JSON.parse(json)
  } catch {
    return json.trim() === '' ? '{}' : json
  }
  return json.replace(JSON_PIECES, piece => (piece[0] === '"' ? JSON.stringify(JSON.parse(piece)) : piece.trim() && `${piece} `))
}

function withCalls (turn: Turn, calls: readonly ToolCall[], writesCalls: boolean): Turn {
  const functions = calls.map(call => ({ name: call.name.toWellFormed(), arguments: spaced(call.arguments).toWellFormed() }))
  if (writesCalls) return { ...turn, tool_calls: functions.map((one, index) => ({ type: 'function', id: calls[index]?.id?.toWellFormed(), function: one })) }
  const text = functions.map(one => `${CALL_OPEN}\n{"name": ${JSON.stringify(one.name)}, "arguments": ${one.arguments}}\n${CALL_CLOSE}`).join('\n')
  return { ...turn, content: [...partsOf(turn.content), { type: 'text', text: textOf(turn) === '' ? text : `\n${text}` }] }
}

function turnOf ({ role, content, toolCalls = [], toolCallId }: PaddedMessage, abilities: TemplateAbilities): Turn {
  const turn: Turn = {
    role,
    content: typeof content === 'string'
      ? content.toWellFormed()
      : content.map(part => (part.type === 'text' ? { type: 'text', text: part.text.toWellFormed() } : part))
  }
  if (toolCalls.length > 0) return withCalls(turn, toolCalls, abilities.writesCalls)
  if (role !== 'tool') return turn
  if (abilities.writesResults) return { ...turn, tool_call_id: toolCallId?.toWellFormed() }
  return { role: 'user', content: [...partsOf('<tool_response>\n'), ...partsOf(turn.content), ...partsOf('\n</tool_response>')] }
}

/** The model's own prompt opens the system turn, and the caller's text follows after a blank line. */
function withSystemPrompt (turns: Turn[], prompt: string): Turn[] {
  if (prompt === '' || turns.some(turn => turn.role === 'system' && textOf(turn).includes(LATENT_MARKER))) return turns
  const [first, ...rest] = turns
  if (first?.role !== 'system') return [{ role: 'system', content: prompt }, ...turns]
  const isEmpty = partsOf(first.content).every(part => part.type === 'text' && part.text === '')
  const content = typeof first.content === 'string' ? `${prompt}\n\n${first.content}` : [...partsOf(`${prompt}\n\n`), ...first.content]
  return [{ role: 'system', content: isEmpty ? prompt : content }, ...rest]
}

/** Qwen's template would silently drop any system message but the opening one, so they are joined there. */
function withOneSystemTurn (turns: Turn[]): Turn[] {
  if (turns.findLastIndex(turn => turn.role === 'system') <= 0) return turns
  const content = turns.filter(turn => turn.role === 'system').map(textOf).join('\n\n')
  return [{ role: 'system', content }, ...turns.filter(turn => turn.role !== 'system')]
}

/** `media` has one entry for each part that is not text. */
export function withPads (messages: readonly Message[], media: readonly Media[]): PaddedMessage[] {
  const files = media.values()
  const padded = (part: ContentPart): TurnPart[] => {
    if (part.type === 'text') return [{ type: 'text', text: part.text }]
    const { isVideo, pictures } = files.next().value as Media
    return isVideo ? [{ type: 'video' }] : pictures.map(() => ({ type: 'image' }))
  }
  return messages.map(({ role, content, toolCalls, toolCallId }) =>
    ({ role, toolCalls, toolCallId, content: typeof content === 'string' ? content : content.flatMap(padded) }))
}

export function turnsOf (messages: readonly PaddedMessage[], systemPrompt: string, abilities: TemplateAbilities): Turn[] {
  const turns = messages.map(message => turnOf(message, abilities))
  return withSystemPrompt(abilities.keepsLaterSystemMessages ? turns : withOneSystemTurn(turns), systemPrompt)
}
