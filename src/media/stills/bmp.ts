import { refuseImage } from '../errors.ts'
import { resize } from '../resize.ts'
import { area } from '../sizing.ts'
import { FileInWorker, workerBytes } from '../worker/pool.ts'
import { refuseDamaged, type StillFormat } from './format.ts'

const HEADER_BYTES = 54
const OS2_HEADER_BYTES = 12
const RUN_LENGTHS = [1, 2]
/** None, run lengths and bit fields. */
const COMPRESSIONS = [0, ...RUN_LENGTHS, 3, 6]
/** The decoder's RGBA, and our RGB. */
const BYTES_PER_PIXEL = 4 + 3

export const bmp: StillFormat = {
  async pages (file) {
    const { buffer, byteOffset, length } = file.data
    if (length < HEADER_BYTES) refuseDamaged(file, 'its header is cut short')
    const field = (at: number): number => new DataView(buffer, byteOffset).getInt32(at, true)
    const [pixelsAt, compression, pixelBytes, colours] = [field(10), field(30), field(34), field(46)]
    if (field(14) === OS2_HEADER_BYTES) refuseImage(file, 'is an OS/2 BMP, which is not supported')
    if (!COMPRESSIONS.includes(compression)) refuseImage(file, `is a BMP with compression ${compression}, which is not supported`)
    if (colours >>> 0 > 256) refuseDamaged(file, 'its palette is too long')
    if (RUN_LENGTHS.includes(compression) && pixelsAt + pixelBytes > length) refuseDamaged(file, 'its pixels are cut short')
    return [{ width: field(18), height: Math.abs(field(22)) }]
  },

  read: (file, size, target, job) => job.withMemory(workerBytes(file, BYTES_PER_PIXEL * area(size)), async () => {
    const pixels = await new FileInWorker('bmp', file, refuseImage, job).call('rgb', undefined, 0)
    return await resize({ ...size, pixels }, target, job)
  })
}
