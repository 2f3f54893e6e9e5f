import { InputError } from '../../input-error.ts'

/** Decodes UTF-8 and drops a byte-order mark. Any other encoding is refused, since it would change the questions. */
export async function * utf8Text (chunks: AsyncIterable<Buffer>, path: string): AsyncGenerator<string> {
  const decoder = new TextDecoder('utf-8', { fatal: true })
  try {
    for await (const chunk of chunks) yield decoder.decode(chunk, { stream: true })
    yield decoder.decode()
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException
    if (code !== 'ERR_ENCODING_INVALID_ENCODED_DATA') throw error
    throw new InputError(`${path} is not UTF-8 text. Save it as UTF-8`)
  }
}

/** Undefined if the text is not JSON. */
export function jsonIn (text: string): any {
  try {
    return JSON.parse(text)
  } catch {}
}
