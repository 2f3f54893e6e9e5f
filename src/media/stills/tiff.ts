// Lists a TIFF's pages. sharp describes one page at a time, and walks all the others to do so.
import type { Sharp } from 'sharp'
import { refuseImage } from '../errors.ts'
import { MAX_PAGES } from '../limits.ts'
import type { MediaFile, Size } from '../types.ts'
import { refuseDamaged } from './format.ts'

const TAGS = {
  subfileType: 254,
  width: 256,
  height: 257,
  compression: 259,
  photometric: 262,
  orientation: 274,
  samples: 277,
  rowsPerStrip: 278,
  tileWidth: 322,
  tileHeight: 323,
  subsampling: 530,
  dngVersion: 50706
}
const TAG_NAMES = new Map(Object.entries(TAGS).map(([name, tag]) => [tag, name as keyof typeof TAGS]))
const [SHORT, LONG8] = [3, 16]
const THUMBNAIL_OR_MASK = 0b101
const YCBCR = 6
const JPEG_COMPRESSIONS = [6, 7]
const UNREAD_COMPRESSIONS: Record<number, string> = {
  33003: 'JPEG 2000', 33005: 'JPEG 2000', 34712: 'JPEG 2000', 34661: 'JBIG', 34887: 'LERC', 34925: 'LZMA', 50000: 'Zstandard', 50002: 'JPEG XL'
}
/** Of all directories together, to bound the time on the event loop. */
const MOST_ENTRIES = 200_000

/** The first value of each tag that we use. */
type Directory = Partial<Record<keyof typeof TAGS, number>>

export interface TiffPage extends Size {
  index: number
  tags: Directory
}

function * directories (data: Uint8Array): Generator<Directory> {
  const view = new DataView(data.buffer, data.byteOffset, data.byteLength)
  const littleEndian = data[0] === 0x49
  const short = (at: number): number => view.getUint16(at, littleEndian)
  const long = (at: number): number => view.getUint32(at, littleEndian)
  const long8 = (at: number): number => Number(view.getBigUint64(at, littleEndian))
  const [wordBytes, word, countBytes, count] = short(2) === 43 ? [8, long8, 8, long8] : [4, long, 2, short]
  const seen = new Set<number>()
  for (let at = word(wordBytes), budget = MOST_ENTRIES; at !== 0 && !seen.has(at); at = word(at)) {
    seen.add(at)
    const directory: Directory = {}
    let left = count(at)
    if ((budget -= left + 1) < 0) throw new RangeError()
    for (at += countBytes; left > 0; left--, at += 4 + 2 * wordBytes) {
      const [name, type] = [TAG_NAMES.get(short(at)), short(at + 2)]
      if (name !== undefined) directory[name] = (type === SHORT ? short : type === LONG8 ? long8 : long)(at + 4 + wordBytes)
    }
    yield directory
  }
}

export function tiffPages (file: MediaFile): TiffPage[] {
  let all: Directory[]
  try {
    all = [...directories(file.data)]
  } catch {
    refuseDamaged(file, 'its list of pages is broken')
  }
  if (all[0]?.dngVersion !== undefined) refuseImage(file, 'is a raw DNG photo, which is not supported. Export it as JPEG')
  const pages = all.flatMap((tags, index) => {
    const { subfileType = 0, width = 0, height = 0, orientation = 1, compression = 1 } = tags
    if (index > 0 && (subfileType & THUMBNAIL_OR_MASK) !== 0) return []
    const unread = UNREAD_COMPRESSIONS[compression]
    if (unread !== undefined) refuseImage(file, `is a TIFF with ${unread} compression, which is not supported. Save it with LZW or Deflate`)
    return [{ index, tags, ...(orientation >= 5 && orientation <= 8 ? { width: height, height: width } : { width, height }) }]
  })
  if (pages.length === 0) refuseDamaged(file, 'it has no page')
  if (pages.length > MAX_PAGES) refuseImage(file, `has ${pages.length} pages, above the limit of ${MAX_PAGES}`, 'too_many_pages')
  return pages
}

/** libtiff decodes a whole strip or a row of tiles at a time, unless the strip can be read by lines. */
export function pixelsDecodedAtOnce ({ width = 0, height = 0, rowsPerStrip = height, tileWidth, tileHeight = 0 }: Directory): number {
  return tileWidth === undefined ? width * Math.min(rowsPerStrip, height) : 2 * (width + tileWidth) * tileHeight
}

/** libvips converts YCbCr that is JPEG-compressed or subsampled, and hands over the rest as if it were RGB. */
export function convertPlainYCbCr ({ photometric, compression = 1, subsampling }: Directory, pipeline: Sharp): void {
  if (photometric !== YCBCR || JPEG_COMPRESSIONS.includes(compression) || subsampling !== 1) return
  // BT.601, which is TIFF's default, with chroma centred on 128.
  const matrix = [[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]] as const
  pipeline
    .recomb([[...matrix[0]], [...matrix[1]], [...matrix[2]]])
    .linear([1, 1, 1], matrix.map(([, blue, red]) => 0.5 - 128 * (blue + red)))
}
