// For the curl commands that the page and the server's banner print.

export const KEY_HEADER = '-H "Authorization: Bearer $SWIMBIRD_API_KEY"'

/** One word of a POSIX shell. @param {string} text @returns {string} */
export const quote = text => `'${text.replaceAll("'", "'\\''")}'`
