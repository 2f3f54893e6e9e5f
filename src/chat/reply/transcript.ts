import type { BlockEvent, LatentSegment, TraceSegment } from '../types.ts'
import type { StopFilter } from './stop-filter.ts'

type TextSegment = Extract<TraceSegment, { text: string }>

/** A segment that is still being written. */
interface Unjoined {
  first: TextSegment
  pieces: string[]
}

/**
 * What a reply says, both as events and as a whole. Streamed and unstreamed replies therefore agree.
 * Texts are joined at the end, because `+=` would leave an object for each token for the collector to trace.
 */
export class Transcript {
  readonly stop: StopFilter
  hasContent = false
  readonly #content: string[] = []
  readonly #reasoning: string[] = []
  readonly #segments: Array<LatentSegment | Unjoined> = []
  #openSegment: Unjoined | undefined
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
    const joined = this.#reasoning.length > 0 && this.isBlockEmpty ? `\n${text}` : text
    if (joined !== '') this.#reasoning.push(joined)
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
    const content = this.#content.join('')
    let contentLeft = content.length
    const trace = this.#segments.flatMap((part): TraceSegment[] => {
      const segment = 'pieces' in part ? { ...part.first, text: part.pieces.join('') } : part
      if (segment.type !== 'answer') return [segment]
      const text = segment.text.slice(0, contentLeft)
      contentLeft -= text.length
      return text === '' && (segment.text !== '' || this.stop.match !== undefined) ? [] : [{ type: 'answer', text, tagged: segment.tagged }]
    })
    return { content, reasoning: this.#reasoning.join(''), trace }
  }

  #passContent (text: string): void {
    this.#content.push(text)
    this.#addText('content', text)
  }

  #addText (type: 'content' | 'reasoning', text: string): void {
    const last = this.#events.at(-1)
    if (last?.type === type) last.text += text
    else if (text !== '') this.#events.push({ type, text })
  }

  #extend (segment: TextSegment): void {
    if (this.#openSegment === undefined) this.#segments.push(this.#openSegment = { first: segment, pieces: [] })
    this.#openSegment.pieces.push(segment.text)
  }
}
