// PDFs and BMPs, written by hand so that each test can say what is in them.

/** Each page has `content`, a `size` in points, and any `more` entries of its dictionary. */
export function pdfOf (pages, baseFont = 'Helvetica') {
  const font = `<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/${baseFont}>>>>>>`
  const objects = [
    '<</Type/Catalog/Pages 2 0 R>>',
    `<</Type/Pages/Count ${pages.length}/Kids[${pages.map((_, index) => `${3 + 2 * index} 0 R`).join(' ')}]>>`,
    ...pages.flatMap(({ content = '', size = [144, 72], more = '' }, index) => [
      `<</Type/Page/Parent 2 0 R/MediaBox[0 0 ${size.join(' ')}]/Resources${font}/Contents ${4 + 2 * index} 0 R${more}>>`,
      `<</Length ${content.length}>>stream\n${content}\nendstream`
    ])
  ]
  let text = '%PDF-1.4\n'
  const offsets = objects.map((object, index) => {
    const offset = text.length
    text += `${index + 1} 0 obj\n${object}\nendobj\n`
    return `${String(offset).padStart(10, '0')} 00000 n \n`
  })
  const table = `xref\n0 ${objects.length + 1}\n0000000000 65535 f \n${offsets.join('')}`
  return Buffer.from(`${text}${table}trailer<</Size ${objects.length + 1}/Root 1 0 R>>\nstartxref\n${text.length}\n%%EOF\n`, 'latin1')
}

/** `extra` follows the first 40 bytes of the header: masks or a palette, as 32-bit words. */
export function bmpOf ({ width, height = 1, bits, bytes, compression = 0, headerBytes = 40, colours = 0, extra = [] }) {
  const start = 14 + Math.max(headerBytes, 40 + 4 * extra.length)
  const words = [start + bytes.length, 0, start, headerBytes, width, height, bits << 16 | 1, compression, bytes.length, 0, 0, colours, 0]
  const header = Buffer.concat([Buffer.from('BM'), Buffer.from(Int32Array.of(...words, ...extra).buffer)], start)
  return Buffer.concat([header, Buffer.from(bytes)])
}
