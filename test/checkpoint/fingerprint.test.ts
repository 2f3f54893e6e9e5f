import { closeSync, openSync, readdirSync, truncateSync, utimesSync, writeFileSync, writeSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { fingerprintOf, fingerprintWith } from '../../src/checkpoint/fingerprint.ts'
import { locateTensors } from '../../src/checkpoint/safetensors.ts'
import { CHECKPOINT, CheckpointCopy, scratchFolder } from './copies.ts'

const fingerprint = async (folder, parts = {}) =>
  fingerprintOf(folder, { tensors: await locateTensors(folder), systemPrompt: 'Think.', ...parts })

/** Changes one byte, and neither the size nor the date. */
function changeByte (file, position) {
  const descriptor = openSync(file, 'r+')
  writeSync(descriptor, Buffer.of(0x5a), 0, 1, position)
  closeSync(descriptor)
  utimesSync(file, 0, 0)
}

t.test('a copy has the same fingerprint, and whatever changes replies has another', async t => {
  const copy = new CheckpointCopy(t)
  const original = await fingerprint(CHECKPOINT)
  t.equal(await fingerprint(copy.folder), original)
  t.equal(fingerprintWith(original, { maxPixels: undefined }), original)

  const seen = [original, fingerprintWith(original, { maxPixels: 4096 })]
  for (const parts of [{ systemPrompt: '' }, { quantization: 'int8' }]) seen.push(await fingerprint(copy.folder, parts))
  const { file, offset } = (await locateTensors(copy.folder)).at(-1)
  for (const change of [
    () => changeByte(file, offset),
    () => copy.write('chat_template.jinja', '{{ messages }}'),
    () => copy.edit('generation_config.json', config => { config.temperature = 0.123 })
  ]) {
    change()
    seen.push(await fingerprint(copy.folder))
  }
  t.equal(new Set(seen).size, seen.length)
})

t.test('a large file is read once, and again when any byte of it changes', async t => {
  const [folder, home] = [scratchFolder(t), scratchFolder(t)]
  const file = join(folder, 'model.safetensors')
  writeFileSync(file, '')
  truncateSync(file, 2 ** 26)
  utimesSync(file, 0, 0)
  const read = (hub = { home }) => fingerprintOf(folder, { tensors: [{ file }], systemPrompt: '', hub })
  const first = await read()
  const notes = join(home, 'assets', 'swimbird', 'checksums')
  t.equal(readdirSync(notes).length, 1)
  t.equal(await read(), first)
  t.equal(await read({ home: file }), first, 'a cache that cannot be written does no harm')
  changeByte(file, 2 ** 25 + 12345)
  t.not(await read(), first)
})
