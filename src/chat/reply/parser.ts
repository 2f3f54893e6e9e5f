// Splits a reply's text at its tags, as it arrives.
import type { LatentSegment, ToolCall } from '../types.ts'
import { CallReader } from './call-reader.ts'
import { ANSWER_CLOSE, ANSWER_OPEN, CALL_OPEN, type Dialect, type Place, REASON_CLOSE, REASON_OPEN, THINK_CLOSE } from './tags.ts'
import type { Transcript } from './transcript.ts'

const SWIMBIRD_TAGS = [REASON_OPEN, REASON_CLOSE, ANSWER_OPEN, ANSWER_CLOSE]
/** The template puts a newline between text and a call, which belongs to neither. */
const CALL_AFTER_TEXT = `\n${CALL_OPEN}`
const TAGS_DUE: Record<Place, string[]> = {
  gap: [REASON_OPEN, ANSWER_OPEN, CALL_OPEN, ANSWER_CLOSE], bare: [], reason: [REASON_CLOSE, THINK_CLOSE], answer: [ANSWER_CLOSE]
}

function tagsRead ({ tags, readsCalls }: Dialect, place: Place): string[] {
  const blockTags = tags === 'swimbird' ? SWIMBIRD_TAGS : tags === 'think' && place === 'reason' ? [THINK_CLOSE] : []
  if (!readsCalls || place === 'reason') return blockTags
  return [...blockTags, CALL_OPEN, ...(place === 'gap' ? [] : [CALL_AFTER_TEXT])]
}

export class ReplyParser {
  readonly dialect: Dialect
  readonly transcript: Transcript
  readonly calls: Array<Required<ToolCall>> = []
  place: Place
  /** Set while a call is open. */
  callReader: CallReader | undefined
  /** Text that may yet become a tag. */
  partialTag = ''
  gapNewlines = 0
  hasBlocks: boolean
  /** The tags that it has read. */
  readonly seen = new Set<string>()
  #tags: string[]
  #inData = false

  constructor (dialect: Dialect, transcript: Transcript) {
    this.dialect = dialect
    this.transcript = transcript
    this.place = dialect.start
    this.hasBlocks = dialect.start === 'reason' || dialect.start === 'answer'
    this.#tags = tagsRead(dialect, dialect.start)
  }

  push (text: string): void {
    let rest = this.partialTag + text
    this.partialTag = ''
    for (let start; this.#tags.length > 0 && this.callReader === undefined && (start = rest.search(/[<\n]/)) !== -1;) {
      this.#write(rest.slice(0, start))
      const candidate = rest.slice(start)
      const tag = this.#tags.find(one => candidate.startsWith(one))
      if (tag !== undefined) {
        this.#enter(tag)
      } else if (this.#tags.some(one => one.startsWith(candidate))) {
        this.partialTag = candidate
        return
      } else {
        this.#write(candidate.charAt(0))
      }
      rest = candidate.slice(tag?.length ?? 1)
    }
    this.#write(rest)
  }

  /** The text of a constrained answer, in which tags are data. Only the reply's very last text can close its block. */
  pushData (text: string): void {
    const pending = this.partialTag + text
    const tagStart = this.place === 'answer' ? pending.lastIndexOf('<') : -1
    const certain = tagStart !== -1 && ANSWER_CLOSE.startsWith(pending.slice(tagStart)) ? tagStart : pending.length
    this.#inData = true
    this.partialTag = pending.slice(certain)
    if (certain > 0) this.transcript.addContent(pending.slice(0, certain), this.place === 'answer')
  }

  /** A span inside a block splits its text into two segments. */
  addSpan (span: LatentSegment): void {
    this.#writePartialTag()
    this.transcript.addSpan(span)
    this.#startBlock(this.place === 'bare' && this.dialect.tags !== 'none' ? 'gap' : this.place)
  }

  /** A reply that was `cut` short loses the start of the tag that was due. Any other unfinished tag is text. */
  end (cut: boolean): void {
    if (this.#inData || (cut && TAGS_DUE[this.place].some(tag => tag.startsWith(this.partialTag)))) this.partialTag = ''
    this.#writePartialTag()
    if (!this.hasBlocks && this.gapNewlines > 0) this.transcript.addContent('\n'.repeat(this.gapNewlines), false)
    this.transcript.end()
  }

  /** An opening tag also ends an unclosed block, and a closing tag with nothing to close is dropped. */
  #enter (tag: string): void {
    const { transcript } = this
    if (transcript.stop.match !== undefined) return
    this.seen.add(tag)
    if (tag === REASON_OPEN) return this.#startBlock('reason')
    if (tag === ANSWER_OPEN) return this.#startBlock('answer')
    if (tag.endsWith(CALL_OPEN)) {
      transcript.end()
      this.callReader = new CallReader(this.calls.length)
      return this.#startBlock('gap')
    }
    if (this.place === 'gap' || !TAGS_DUE[this.place].includes(tag)) return
    // After other text, an empty answer must be told from none.
    if (this.place === 'answer' && transcript.isBlockEmpty && transcript.hasContent) transcript.addContent('', true)
    this.#startBlock('gap')
  }

  #startBlock (place: Place): void {
    this.place = place
    this.#tags = tagsRead(this.dialect, place)
    this.transcript.endBlock()
    this.gapNewlines = 0
    this.hasBlocks = true
  }

  #writePartialTag (): void {
    this.#write(this.partialTag)
    this.partialTag = ''
  }

  #write (text: string): void {
    if (text === '' || this.transcript.stop.match !== undefined) return
    if (this.callReader !== undefined) this.#writeCall(this.callReader, text)
    else if (this.place === 'reason') this.transcript.addReasoning(text)
    else if (this.place === 'gap') this.#writeInGap(text)
    else this.transcript.addContent(text, this.place === 'answer')
  }

  #writeCall (reader: CallReader, text: string): void {
    this.transcript.addEvents(reader.push(text))
    if (reader.call !== undefined && reader.call !== this.calls.at(-1)) this.calls.push(reader.call)
    if (reader.rest === undefined) return
    this.callReader = undefined
    this.push(reader.rest)
  }

  /** Newlines after a block count only if they turn out to separate two pieces of content. */
  #writeInGap (text: string): void {
    const words = text.replace(/^\n+/, '')
    this.gapNewlines += text.length - words.length
    if (words === '') return
    const newlines = this.transcript.hasContent || !this.hasBlocks ? '\n'.repeat(this.gapNewlines) : ''
    this.gapNewlines = 0
    this.place = 'bare'
    this.#tags = tagsRead(this.dialect, 'bare')
    this.transcript.addContent(newlines + words, false)
  }
}
