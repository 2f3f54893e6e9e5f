import type { BlockEvent, LatentSegment, TraceSegment } from '../types.ts'
import type { StopFilter } from './stop-filter.ts'

type TextSegment = Extract<TraceSegment, { text: string }>

/** What a reply says, both as events and as a whole. Streamed and unstreamed replies therefore agree. */
export class Transcript {
  readonly stop: StopFilter
  hasContent = false
  #content = ''
  #reasoning = ''
  readonly #segments: TraceSegment[] = []
  #openSegment: TextSegment | undefined
  #events: BlockEvent[] = []

  constructor (stop: StopFilter) {
    this.stop = stop
  }

  get isBlockEmpty (): boolean {
    return this.#openSegment === undefined
  }

  endBlock (): void {
    this.#openSegment = undefined
  }

  addSpan (span: LatentSegment): void {
    this.#segments.push(span)
  }

  addEvents (events: readonly BlockEvent[]): void {
    this.#events.push(...events)
  }

  addReasoning (text: string): void {
    const joined = this.#reasoning !== '' && this.isBlockEmpty ? `\n${text}` : text
    this.#reasoning += joined
    this.#addText('reasoning', joined)
    this.#extend({ type: 'reason', text })
  }

  addContent (text: string, tagged: boolean): void {
    this.hasContent = true
    this.#passContent(this.stop.push(text))
    this.#extend({ type: 'answer', text, tagged })
  }

  /** Lets go of text that might have become a stop string. */
  end (): void {
    this.#passContent(this.stop.flush())
  }

  /** What has become certain since the last call. */
  take (): BlockEvent[] {
    const events = this.#events
    this.#events = []
    return events
  }

  /** The answer's segments are cut where a stop string cut the content. */
  result (): { content: string, reasoning: string, trace: TraceSegment[] } {
    let contentLeft = this.#content.length
    const trace = this.#segments.flatMap((segment): TraceSegment[] => {
      if (segment.type !== 'answer') return [segment]
      const text = segment.text.slice(0, contentLeft)
      contentLeft -= text.length
      return text === '' && (segment.text !== '' || this.stop.match !== undefined) ? [] : [{ type: 'answer', text, tagged: segment.tagged }]
    })
    return { content: this.#content, reasoning: this.#reasoning, trace }
  }

  #passContent (text: string): void {
    this.#content += text
    this.#addText('content', text)
  }

  #addText (type: 'content' | 'reasoning', text: string): void {
    const last = this.#events.at(-1)
    if (last?.type === type) last.text += text
    else if (text !== '') this.#events.push({ type, text })
  }

  #extend (segment: TextSegment): void {
    if (this.#openSegment === undefined) this.#segments.push(this.#openSegment = segment)
    else this.#openSegment.text += segment.text
  }
}
