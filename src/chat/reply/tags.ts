export const REASON_OPEN = '<reason>'
export const REASON_CLOSE = '</reason>'
export const ANSWER_OPEN = '<answer>'
export const ANSWER_CLOSE = '</answer>'
export const THINK_OPEN = '<think>'
export const THINK_CLOSE = '</think>'
export const CALL_OPEN = '<tool_call>'
export const CALL_CLOSE = '</tool_call>'

/** Where text goes. `gap` is outside any block, with nothing but newlines since the last one or the start. */
export type Place = 'gap' | 'bare' | 'reason' | 'answer'

/** How a reply is written. */
export interface Dialect {
  /** SwimBird's blocks, a `<think>` block that the prompt has opened, or text with no tags. */
  tags: 'swimbird' | 'think' | 'none'
  start: Place
  readsCalls: boolean
}

export const PLAIN_TEXT: Dialect = { tags: 'none', start: 'bare', readsCalls: false }

/** `begun` is what the prompt has of the reply: the end of the template's text, or a message that is to be continued. */
export function dialectOf (hasLatentTokens: boolean, begun: string, readsCalls: boolean): Dialect {
  if (!hasLatentTokens) {
    const isThinking = begun.lastIndexOf(THINK_OPEN) > begun.lastIndexOf(THINK_CLOSE)
    return isThinking ? { tags: 'think', start: 'reason', readsCalls } : { tags: 'none', start: 'bare', readsCalls }
  }
  const [reason = -1, answer = -1, ...closed] = [REASON_OPEN, ANSWER_OPEN, REASON_CLOSE, ANSWER_CLOSE].map(tag => begun.lastIndexOf(tag))
  const last = Math.max(reason, answer, ...closed)
  const after = last === -1 ? begun : begun.slice(begun.indexOf('>', last) + 1)
  const outside = /[^\n]/.test(after) ? 'bare' : 'gap'
  return { tags: 'swimbird', start: last === -1 ? outside : last === reason ? 'reason' : last === answer ? 'answer' : outside, readsCalls }
}
