// Other forms of the conformance checkpoint, loaded and run.
import t from 'tap'
import { loadModel } from '../../src/index.ts'
import { CheckpointCopy, scratchFolder } from '../checkpoint/copies.ts'
import { REPOSITORY, startHub } from '../checkpoint/mock-hub.ts'
import { answer, CASES, fromCase, open, question } from './requests.ts'

const testCase = CASES.find(({ name }) => name === 'two spans')
const run = async (t, source, options = {}) =>
  (await answer(await open(t, source, options), ...fromCase(testCase))).tokenIds
const EMBEDDING = 'model.language_model.embed_tokens.weight'

const bf16Bits = ({ data }) => new Uint16Array(Uint8Array.from(data).buffer)
const asF32 = tensor => ({
  ...tensor,
  dtype: 'F32',
  data: Buffer.from(Uint32Array.from(bf16Bits(tensor), bits => bits << 16).buffer)
})

function asF16 (tensor) {
  const halves = bf16Bits(tensor).map(bits => {
    const [exponent, fraction] = [((bits >> 7) & 0xff) - 127 + 15, (bits & 0x7f) << 3]
    const subnormal = Math.round((0x400 | fraction) * 2 ** (exponent - 1))
    return (bits & 0x8000) | (exponent > 0 ? (exponent << 10) | fraction : subnormal)
  })
  return { ...tensor, dtype: 'F16', data: Buffer.from(halves.buffer) }
}

for (const [name, convert] of Object.entries({ F32: asF32, F16: asF16 })) {
  t.test(`${name} in one file, with a transformers 5 config`, async t => {
    const copy = new CheckpointCopy(t)
    copy.toTransformers5()
    await copy.rewriteWeights(convert)
    t.strictSame(await run(t, copy.folder), testCase.expect.token_ids)
  })
}

t.test('a tied model equals one whose head is a copy of its embeddings', async t => {
  const [tied, copied] = [new CheckpointCopy(t), new CheckpointCopy(t)]
  await tied.rewriteWeights(tensor => (tensor.name === 'lm_head.weight' ? [] : tensor))
  await t.rejects(run(t, tied.folder), /lm_head\.weight/, 'not while the config says untied')
  tied.edit('config.json', config => {
    config.tie_word_embeddings = config.text_config.tie_word_embeddings = true
  })
  await copied.rewriteWeights((tensor, all) =>
    tensor.name === 'lm_head.weight' ? { ...tensor, data: all.find(({ name }) => name === EMBEDDING).data } : tensor
  )
  t.strictSame(await run(t, tied.folder), await run(t, copied.folder))
})

t.test('plain Qwen3-VL: text mode, and no system prompt', async t => {
  const copy = new CheckpointCopy(t)
  copy.toPlainQwen()
  const model = await open(t, copy.folder)
  const { tokenIds } = await model.tokenize(question('the'))
  t.equal(tokenIds.filter(id => id === 481).length, 2)
  const choice = await answer(model, question('the'), {
    maxTokens: 3,
    reasoningMode: 'text',
    logitBias: new Map([[488, 100]])
  })
  t.hasStrict(choice, { reasoningMode: 'text', latentLength: 0, tokenIds: [488, 488, 488] })
  await t.rejects(model.generate(question('the'), { reasoningMode: 'vision' }), { param: 'reasoning_mode' })
})

const NORM = 'model.language_model.norm.weight'
const DAMAGE = {
  missing: () => [],
  misshapen: tensor => ({ ...tensor, shape: [64], data: tensor.data.subarray(0, 128) }),
  'of integers': tensor => ({ ...tensor, dtype: 'I16' }),
  'not finite': tensor => ({ ...tensor, data: Buffer.from(tensor.data).fill(0xff, 0, 2) })
}
for (const [name, damage] of Object.entries(DAMAGE)) {
  t.test(`a tensor that is ${name} is named`, async t => {
    const copy = new CheckpointCopy(t)
    await copy.rewriteWeights(tensor => (tensor.name === NORM ? damage(tensor) : tensor))
    await t.rejects(run(t, copy.folder), { message: new RegExp(NORM) })
  })
}

t.test('a hub model is downloaded and run, unless it cannot fit', async t => {
  const mock = await startHub(t)
  const hub = { endpoint: mock.endpoint, home: scratchFolder(t) }
  mock.claimedBytes = 2 ** 50
  await t.rejects(
    loadModel(REPOSITORY, { hub, device: 'cpu' }),
    /need at least 1581056\.0 GiB of memory, but cpu .* free, so they were not downloaded/
  )
  t.strictSame(mock.downloads, [])
  mock.claimedBytes = undefined
  t.strictSame(await run(t, REPOSITORY, { hub }), testCase.expect.token_ids)
})
