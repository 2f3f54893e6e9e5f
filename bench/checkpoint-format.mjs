// What the scripts that make checkpoints share. Each starts from the test checkpoint's side files.
import { closeSync, cpSync, openSync, readFileSync, writeFileSync, writeSync } from 'node:fs'
import { join } from 'node:path'

/** @typedef {{ name: string, shape: number[], values: () => Iterable<Uint16Array> }} Tensor bf16, given in pieces. */

export const TEST_CHECKPOINT = join(import.meta.dirname, '../test/fixtures/conformance/checkpoint')

/** @param {number[]} shape @returns {number} */
export const elements = shape => shape.reduce((count, side) => count * side)

/** @param {string} folder @param {string[]} [without] @returns {void} */
export function copySideFiles (folder, without = []) {
  cpSync(TEST_CHECKPOINT, folder, { recursive: true, filter: file => !['.safetensors', ...without].some(part => file.includes(part)) })
}

/** @param {string} from @param {(json: any) => void} change @param {string} [to] @returns {void} */
export function editJson (from, change, to = from) {
  const json = JSON.parse(readFileSync(from, 'utf8'))
  change(json)
  writeFileSync(to, JSON.stringify(json, null, 1))
}

/** @param {string} folder @param {Tensor[]} tensors @returns {void} */
export function writeWeights (folder, tensors) {
  const header = { __metadata__: { format: 'pt' } }
  let end = 0
  for (const { name, shape } of tensors) header[name] = { dtype: 'BF16', shape, data_offsets: [end, end += 2 * elements(shape)] }
  const json = JSON.stringify(header)
  const text = json + ' '.repeat(-json.length & 7)
  const file = openSync(join(folder, 'model.safetensors'), 'w')
  writeSync(file, BigUint64Array.of(BigInt(text.length)))
  writeSync(file, text)
  for (const tensor of tensors) {
    for (const piece of tensor.values()) writeFileSync(file, piece)
  }
  closeSync(file)
}
