// Tells a file's format from its first bytes, so that no decoder sees a kind of file that we do not name.

/** Each pattern reads the bytes as Latin-1. The first match wins. */
const SIGNATURES = {
  JPEG: /^\xff\xd8\xff/,
  PNG: /^\x89PNG\r\n/,
  WebP: /^RIFF....WEBP/s,
  GIF: /^GIF8/,
  'a Canon raw photo': /^(II\*\0....CR|....ftypcrx )/s,
  TIFF: /^(II[*+]\0|MM\0[*+])/,
  BMP: /^BM.{13}\0\0\0/s,
  'an animated AVIF': /^....ftypavis/s,
  AVIF: /^....ftyp(avif|m(if[12]|iaf)(....){1,8}avif)/s,
  HEIC: /^....ftyp(hei[cxms]|hev[cxms]|mif[12]|miaf|msf1)/s,
  'an MP4 or MOV video': /^....(ftyp|moov|mdat|wide|free|skip)/s,
  // eslint-disable-next-line no-control-regex
  'a WebM video': /^\x1a\x45\xdf\xa3/,
  'an AVI video': /^RIFF....AVI /s,
  'JPEG 2000': /^(....jP {2}|\xff\x4f\xff\x51)/s,
  'JPEG XL': /^(....JXL |\xff\n)/s,
  'a Photoshop document': /^8BPS/,
  // eslint-disable-next-line no-control-regex
  'a ZIP archive or Office document': /^(PK\x03\x04|\xd0\xcf\x11\xe0)/,
  // Readers allow other bytes before it, such as a byte order mark or a mail header.
  PDF: /%PDF-\d/,
  'a web page': /<(!doctype html|html)\b/i,
  SVG: /<svg\b/,
  'a playlist': /^(#EXTM3U|ffconcat)/,
  empty: /^$/
}

export type FormatName = keyof typeof SIGNATURES

export function formatOf (data: Uint8Array): FormatName | undefined {
  const start = Buffer.from(data.subarray(0, 1024)).toString('latin1')
  return (Object.keys(SIGNATURES) as FormatName[]).find(name => SIGNATURES[name].test(start))
}

export const isVideo = (name: FormatName | undefined): boolean => name?.endsWith('video') === true
