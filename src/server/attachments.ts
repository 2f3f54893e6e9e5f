import { decodeInline, isInline } from '../formats/common/data-url.ts'

interface Attachment {
  bytes: Buffer
  isUrl: boolean
  restore?: (text: Buffer) => string
}

/** Bytes that travel beside a request's JSON. A `cid:` URL stands for each, as in mail. */
export class Attachments {
  readonly #items = new Map<string, Attachment>()

  addFile (bytes: Buffer): string {
    return this.#add({ bytes, isUrl: false })
  }

  /** `text` is the inside of a JSON string for which `isInline` holds. `restore` makes it a string again. */
  addInlineUrl (text: Buffer, restore: Attachment['restore']): string {
    return this.#add({ bytes: text, isUrl: true, restore })
  }

  /** The string that the client sent, for a field that may hold either a file or text. */
  text (value: string): string {
    const item = this.#items.get(value)
    return item?.restore?.(item.bytes) ?? value
  }

  /** The image that came with the request under this URL or inside it, if there is one. */
  take (url: string): Promise<Buffer> | Buffer | undefined {
    const item = this.#items.get(url)
    if (item) {
      // Decoding overwrites the text, so it can be done only once.
      this.#items.delete(url)
      return item.isUrl ? decodeInline(item.bytes) : item.bytes
    }
    const text = Buffer.from(url)
    return isInline(text) ? decodeInline(text) : undefined
  }

  #add (item: Attachment): string {
    const url = `cid:${this.#items.size}`
    this.#items.set(url, item)
    return url
  }
}
