// Pictures in forms that sharp does not write.
import { crc32, deflateSync } from 'node:zlib'

function chunk (type, data) {
  const framed = Buffer.concat([Buffer.alloc(4), Buffer.from(type), data, Buffer.alloc(4)])
  framed.writeUInt32BE(data.length)
  framed.writeUInt32BE(crc32(framed.subarray(4, -4)), framed.length - 4)
  return framed
}

const PNG_COLOUR_TYPES = { 1: 0, 2: 4, 3: 2, 4: 6 }

/** A 16-bit PNG that declares the size given and has one row of 8-bit `samples`, widened. */
export function png16 ({ width, height = 1, channels, samples, profile = undefined }) {
  const header = Buffer.from([0, 0, 0, 0, 0, 0, 0, 0, 16, PNG_COLOUR_TYPES[channels], 0, 0, 0])
  header.writeUInt32BE(width)
  header.writeUInt32BE(height, 4)
  return Buffer.concat([
    Buffer.from('89504e470d0a1a0a', 'hex'),
    chunk('IHDR', header),
    ...profile ? [chunk('iCCP', Buffer.concat([Buffer.from('x\0\0'), deflateSync(profile)]))] : [],
    chunk('IDAT', deflateSync(Buffer.from([0, ...samples.flatMap(sample => [sample, sample])]))),
    chunk('IEND', Buffer.alloc(0))
  ])
}

/** One uncompressed row. Each tag has one or two 16-bit values. */
function tiff (samples, tags) {
  const [data, directory] = [8, 8 + samples.byteLength]
  const all = Object.entries({ 257: 1, 259: 1, 273: data, 278: 1, 279: samples.byteLength, ...tags })
  const words = values => Buffer.from(Uint16Array.from(values).buffer)
  const entry = ([tag, value]) => Array.isArray(value) ? [tag, 3, 2, 0, ...value] : [tag, 3, 1, 0, value, 0]
  return Buffer.concat([
    words([0x4949, 42, directory, 0]),
    Buffer.from(samples.buffer),
    words([all.length, ...all.flatMap(entry), 0, 0])
  ])
}

export function wideGreyTiff (samples: Float32Array | Int32Array) {
  return tiff(samples, { 256: samples.length, 258: 32, 262: 1, 277: 1, 339: samples instanceof Float32Array ? 3 : 2 })
}

export function yCbCrTiff (samples: Uint8Array) {
  return tiff(samples, { 256: samples.length / 3, 258: 8, 262: 6, 277: 3, 530: [1, 1] })
}
