// Turns the tiles of a HEIC into a plain HEVC stream. libheif gives their data, but not the parameter sets before it.

const START_CODE = Uint8Array.of(0, 0, 1)
const FULL_BOX_BYTES = 4

function * boxes (bytes: Buffer): Generator<[type: string, content: Buffer]> {
  for (let at = 0, size; at < bytes.length && (size = bytes.readUInt32BE(at)) >= 8; at += size) {
    yield [bytes.toString('latin1', at + 4, at + 8), bytes.subarray(at + 8, at + size)]
  }
}

function box (bytes: Buffer, wanted: string): Buffer {
  for (const [type, content] of boxes(bytes)) if (type === wanted) return content
  throw new RangeError(`no ${wanted} box`)
}

/** Each item's hvcC property. */
export function decoderConfigurations (file: Buffer): Map<number, Buffer> {
  const iprp = box(box(file, 'meta').subarray(FULL_BOX_BYTES), 'iprp')
  const [properties, links] = [[...boxes(box(iprp, 'ipco'))], box(iprp, 'ipma')]
  const [idBytes, indexBytes] = [links[0] === 0 ? 2 : 4, 1 + (links.readUInt8(3) & 1)]
  const configurations = new Map<number, Buffer>()
  for (let at = FULL_BOX_BYTES + 4; at < links.length;) {
    const [item, count] = [links.readUIntBE(at, idBytes), links.readUInt8(at + idBytes)]
    at += idBytes + 1
    for (let link = 0; link < count; link++, at += indexBytes) {
      // The top bit says whether the property is essential, and indices start at 1.
      const property = properties[links.readUIntBE(at, indexBytes) % 2 ** (8 * indexBytes - 1) - 1]
      if (property?.[0] === 'hvcC') configurations.set(item, property[1])
    }
  }
  return configurations
}

/** The parameter sets and then the picture, with start codes in place of lengths. */
export function annexB (configuration: Buffer, picture: Buffer): Buffer {
  const pieces: Uint8Array[] = []
  const takeUnit = (bytes: Buffer, at: number, lengthBytes: number): number => {
    const end = at + lengthBytes + bytes.readUIntBE(at, lengthBytes)
    if (end > bytes.length || pieces.length > 10_000) throw new RangeError('the units do not fit')
    pieces.push(START_CODE, bytes.subarray(at + lengthBytes, end))
    return end
  }
  for (let lists = configuration.readUInt8(22), at = 23; lists > 0; lists--) {
    let units = configuration.readUInt16BE(at + 1)
    for (at += 3; units > 0; units--) at = takeUnit(configuration, at, 2)
  }
  for (let at = 0; at < picture.length;) at = takeUnit(picture, at, 1 + (configuration.readUInt8(21) & 3))
  return Buffer.concat(pieces)
}
