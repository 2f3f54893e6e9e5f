import { requestBody } from './request.js'
import { KEY_HEADER, quote } from './shell.js'

/** @typedef {import('./attachment.js').Attachment} Attachment */

/**
 * A request as a short command for a POSIX shell. It reads each file when it runs, and never holds the key.
 * @param {string} url
 * @param {Array<import('./request.js').Message & { files?: Attachment[] }>} messages
 * @param {Record<string, unknown>} fields
 * @param {boolean} needsKey
 * @returns {{ command: string, reads: Map<string, Attachment> }} `reads` is what the current folder must hold, by name.
 */
export function curlCommand (url, messages, fields, needsKey) {
  /** @type {Map<string, Attachment>} */
  const reads = new Map()
  const readers = messages.flatMap(message => message.files ?? []).map(file => {
    if (file.origin.address) return `curl -sS ${quote(file.origin.address)} | base64`
    let { name } = file
    for (let copy = 2; (reads.get(name) ?? file).url !== file.url; copy++) name = `${copy}-${file.name}`
    reads.set(name, file)
    return `base64 < ${quote(name)}`
  })

  const gap = `gap${Math.random()}`
  const withGaps = messages.map(message => ({
    ...message, files: message.files?.map(({ name, kind, url }) => ({ name, kind, url: url.slice(0, url.indexOf(',') + 1) + gap }))
  }))
  // printf is built into the shell, so its text has no length limit.
  const pieces = JSON.stringify(requestBody(withGaps, fields)).split(gap)
    .flatMap((text, index) => [`printf %s ${quote(text)}`, ...(readers[index] ? [`${readers[index]} | tr -d '\\n'`] : [])])
  const body = readers.length === 0 ? pieces[0] : `{\n  ${pieces.join('\n  ')}\n}`
  const key = needsKey ? ` ${KEY_HEADER}` : ''
  return { command: `${body} |\n  curl -sS ${quote(url)} -H 'Content-Type: application/json'${key} --data-binary @-\n`, reads }
}
