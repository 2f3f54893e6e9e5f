// Gathers a choice's steps into blocks, for the APIs whose reply is a list of them.
import type { BlockEvent } from '../../chat/types.ts'

/** A call's `text` is its arguments. */
export type Block = { index: number, text: string } & (
  | { type: 'reasoning' | 'content' }
  | { type: 'call', id: string, name: string }
)

export interface BlockChange {
  /** The block that this event ends. */
  closed?: Block
  opened: boolean
  block: Block
  /** What the block has gained. */
  text: string
}

export class Outline {
  readonly blocks: Block[] = []

  /** Only the last block can still grow. */
  get last (): Block | undefined {
    return this.blocks.at(-1)
  }

  add (event: BlockEvent): BlockChange {
    const { last } = this
    const index = this.blocks.length
    if (event.type === 'call') return this.#open({ type: 'call', index, text: '', id: event.id, name: event.name })
    if (event.type !== 'arguments' && event.type !== last?.type) return this.#open({ type: event.type, index, text: event.text })
    const block = last as Block
    block.text += event.text
    return { opened: false, block, text: event.text }
  }

  #open (block: Block): BlockChange {
    const closed = this.last
    this.blocks.push(block)
    return { closed, opened: true, block, text: block.text }
  }
}
