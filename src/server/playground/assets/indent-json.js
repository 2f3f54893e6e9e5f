const TOKEN = /"(?:[^"\\]|\\.)*"?|\{\s*\}|\[\s*\]|[^\s"{}[\],:]+|\S/gs
const MOST_LEVELS = 20

/**
 * Changes only the white space between tokens. JSON.parse would round large numbers, and refuse an unfinished answer.
 * @param {string} json
 */
export function indentJson (json) {
  let depth = 0
  const newLine = () => `\n${'  '.repeat(Math.max(0, Math.min(depth, MOST_LEVELS)))}`
  return (json.match(TOKEN) ?? []).map(token => {
    if (token === '}' || token === ']') {
      depth--
      return newLine() + token
    }
    if (token === '{' || token === '[') depth++
    else if (token !== ',') return token === ':' ? ': ' : token
    return token + newLine()
  }).join('')
}
