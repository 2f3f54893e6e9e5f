// From what the page holds to the API's messages, and from the API's paths back to names that people know.

/**
 * @typedef {{ name: string, kind: 'picture' | 'document' | 'video', url: string }} SentFile `url` is a data URL.
 * @typedef {{ role: 'system' | 'user' | 'assistant', text: string, files?: SentFile[] }} Message
 */

const PARTS = {
  picture: (/** @type {string} */ url) => ({ type: 'image_url', image_url: { url } }),
  document: (/** @type {string} */ url) => ({ type: 'file', file: { file_data: url } }),
  video: (/** @type {string} */ url) => ({ type: 'video_url', video_url: { url } })
}

/**
 * @param {Message[]} messages
 * @param {Record<string, unknown>} fields
 */
export function requestBody (messages, fields) {
  return {
    ...fields,
    messages: messages.map(({ role, text, files = [] }) => ({
      role,
      content: files.length === 0
        ? text
        : [...files.map(({ kind, url }) => PARTS[kind](url)), ...(text ? [{ type: 'text', text }] : [])]
    }))
  }
}

/**
 * @param {string} problem The server's words.
 * @param {Message[]} messages
 */
export function inPlainWords (problem, messages) {
  return problem
    .replaceAll('mm_processor_kwargs.max_pixels', '“Largest picture” in Options')
    .replace(/(?:[Tt]he \w+ at )?messages\[(\d+)\]\.content\[(\d+)\](?:\.\w+)*/g,
      (path, message, part) => messages[message]?.files?.[part]?.name ?? path)
}
