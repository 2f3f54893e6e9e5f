import { RequestError } from './client.ts'
import type { WholeChoice } from './wire.ts'

/** The reply's first `<answer>` block, or else all of it. SwimBird's server takes the tags out and marks their text. */
export function answerOf ({ message, trace }: WholeChoice): string {
  const pieces = trace?.filter(({ type }) => type === 'answer') ?? []
  if (pieces.length > 1 && pieces.every(({ tagged }) => tagged === undefined)) {
    throw new RequestError('The server does not say which part of its reply lay in <answer> tags. Upgrade it')
  }
  return pieces.find(({ tagged }) => tagged)?.text?.trim() ?? answerIn(message?.content ?? '')
}

/** For text that still has its tags, and perhaps a Thinking model's thoughts. */
export function answerIn (reply: string): string {
  const text = reply.split('</think>').at(-1) ?? ''
  const [, opened = ''] = text.split(/<\s*answer\s*>/i, 2)
  const [block = '', after] = opened.split(/<\s*\/\s*answer\s*>/i, 2)
  return (after === undefined ? text : block).trim()
}

export function wasCutOff (finishReason: string | null | undefined): boolean {
  return finishReason === 'length' || finishReason === 'content_filter'
}

/**
 * Journals of format 1 hold an answer run together with any words that lay outside its tags. One word or number,
 * or the key itself, has no room for those.
 */
export function isAnswerAlone (prediction: string, key: string): boolean {
  return /^(?:[a-z]+|[-+]?\d[\d.,/]*%?)\.?$/i.test(prediction) || sameAnswer(prediction, key)
}

/** Equal but for case, spacing, a closing full stop, and the zeros that spreadsheets add after a decimal point. */
export function sameAnswer (prediction: string, key: string): boolean {
  return plain(prediction) === plain(key)
}

function plain (answer: string): string {
  const text = answer.normalize('NFC').toLowerCase().replace(/\s+/g, ' ').trim().replace(/(?<=.)[.。]$/, '')
  return /^-?\d+\.\d{1,30}$/.test(text) ? text.replace(/\.?0*$/, '') : text
}
