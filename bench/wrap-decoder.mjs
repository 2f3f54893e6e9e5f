// Wraps a trained SmolLM2 decoder as a plain Qwen3-VL checkpoint with a blind encoder:
//   node bench/wrap-decoder.mjs SNAPSHOT DIR [--untied]
// SNAPSHOT needs config.json, tokenizer.json and the weights. --untied stores the head apart, as the 8B does.
//
// Qwen3 normalises Q and K, and SmolLM2 does not. Their projections are scaled down by a power of two, which is exact,
// until the norm's epsilon outweighs them. The norm is then a constant factor, which its weights undo.
import { openSync, readdirSync, readFileSync, readSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { parseArgs } from 'node:util'
import { copySideFiles, editJson, elements, TEST_CHECKPOINT, writeWeights } from './checkpoint-format.mjs'

/** @typedef {import('./checkpoint-format.mjs').Tensor} Tensor */

const SHIFT = 20
const TEMPLATE = String.raw`{% if tools %}{{ '<|im_start|>system\nThese functions can be called:\n' }}{% for tool in tools %}{{ tool | tojson }}{{ '\n' }}{% endfor %}` +
  String.raw`{{ 'Write a call as <tool_call>\n{"name": ..., "arguments": {...}}\n</tool_call><|im_end|>\n' }}{% endif %}` +
  String.raw`{% for m in messages %}{{ '<|im_start|>' + ('user\n<tool_response>' if m.role == 'tool' else m.role) + '\n' }}` +
  String.raw`{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}{% if part.type == 'text' %}{{ part.text }}` +
  String.raw`{% else %}<|vision_start|><|image_pad|><|vision_end|>{% endif %}{% endfor %}{% endif %}` +
  String.raw`{% for call in m.tool_calls or [] %}{% set f = call.function or call %}{{ '<tool_call>\n{"name": "' + f.name + '", "arguments": ' }}` +
  String.raw`{{ f.arguments if f.arguments is string else f.arguments | tojson }}{{ '}\n</tool_call>' }}{% endfor %}` +
  String.raw`{{ '\n</tool_response>' if m.role == 'tool' else '' }}{{ '<|im_end|>\n' }}{% endfor %}` +
  String.raw`{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}`
const KEPT_SETTINGS = [
  'hidden_size', 'intermediate_size', 'num_hidden_layers', 'num_attention_heads', 'num_key_value_heads', 'vocab_size',
  'rms_norm_eps', 'rope_theta', 'max_position_embeddings', 'bos_token_id', 'eos_token_id'
]
// Four control tokens that chat never uses become the vision markers.
const MARKERS = [[3, 'vision_start', 'vision_start'], [4, 'vision_end', 'vision_end'], [5, 'image_pad', 'image'], [6, 'video_pad', 'video']]

const { positionals: [snapshot, folder], values: { untied } } = parseArgs({ allowPositionals: true, options: { untied: { type: 'boolean' } } })
if (!folder) {
  console.error('usage: wrap-decoder.mjs SNAPSHOT DIR [--untied]')
  process.exit(2)
}
const source = JSON.parse(readFileSync(join(snapshot, 'config.json'), 'utf8'))
const headSize = source.hidden_size / source.num_attention_heads

/** @param {string} checkpoint @returns {Tensor[]} */
function readTensors (checkpoint) {
  return readdirSync(checkpoint).filter(name => name.endsWith('.safetensors')).flatMap(fileName => {
    const file = openSync(join(checkpoint, fileName))
    const read = (at, array) => { readSync(file, array, 0, array.byteLength, at); return array }
    const size = Number(read(0, new BigUint64Array(1))[0])
    const { __metadata__: _, ...header } = JSON.parse(read(8, Buffer.alloc(size)))
    return Object.entries(header).map(([name, { dtype, shape, data_offsets: [from] }]) => {
      if (dtype !== 'BF16') throw new Error(`${name} is ${dtype}, not BF16`)
      return { name, shape, values: () => [read(8 + size + from, new Uint16Array(elements(shape)))] }
    })
  })
}

/** @type {(bits: number) => number} */
const scaledDown = bits => (bits >> 7 & 0xff) > SHIFT ? bits - (SHIFT << 7) : 0
/** @type {(value: number) => number} */
const bf16 = value => (new Uint32Array(Float32Array.of(value).buffer)[0] + 0x8000) >>> 16
/** @type {(bits: number) => number} */
const float = bits => new Float32Array(Uint32Array.of(bits << 16).buffer)[0]
/** @type {(name: string, shape: number[], bits: number) => Tensor} */
const filled = (name, shape, bits) => ({ name, shape, values: () => [new Uint16Array(elements(shape)).fill(bits)] })

/** Only the product of the two norms' weights matters, so this is the pair of bf16 numbers that comes nearest. @returns {{ q: number, k: number }} */
function normWeights () {
  const product = source.rms_norm_eps * 4 ** SHIFT
  const miss = ({ q, k }) => Math.abs(float(q) * float(k) - product)
  return Array.from({ length: 128 }, (_, n) => bf16(Math.sqrt(product)) + n - 64)
    .map(q => ({ q, k: bf16(product / float(q)) })).sort((a, b) => miss(a) - miss(b))[0]
}

/** @returns {Tensor[]} */
function decoder () {
  const norms = normWeights()
  return readTensors(snapshot).flatMap(tensor => {
    const name = tensor.name.replace(/^model\./, 'model.language_model.')
    if (untied && name.includes('embed_tokens')) return [{ ...tensor, name }, { ...tensor, name: 'lm_head.weight' }]
    const side = /([qk])_proj/.exec(name)?.[1]
    if (!side) return [{ ...tensor, name }]
    const values = () => tensor.values().map(piece => piece.map(scaledDown))
    return [{ ...tensor, name, values }, filled(name.replace('_proj', '_norm'), [headSize], norms[side])]
  })
}

/** @returns {Tensor[]} */
function blindEncoder () {
  return readTensors(TEST_CHECKPOINT).filter(({ name }) => name.startsWith('model.visual')).map(tensor =>
    /merger.*linear_fc2/.test(tensor.name) ? filled(tensor.name, tensor.shape.with(0, source.hidden_size), 0) : tensor)
}

copySideFiles(folder, ['system_prompt.txt'])
writeWeights(folder, [...decoder(), ...blindEncoder()])
writeFileSync(join(folder, 'chat_template.jinja'), TEMPLATE)
writeFileSync(join(folder, 'generation_config.json'), JSON.stringify({ eos_token_id: source.eos_token_id }))
editJson(join(snapshot, 'tokenizer.json'), ({ added_tokens: added, model: { vocab } }) => {
  for (const [id, marker] of MARKERS) {
    delete vocab[added[id].content]
    added[id].content = `<|${marker}|>`
    vocab[added[id].content] = id
  }
}, join(folder, 'tokenizer.json'))
editJson(join(folder, 'config.json'), config => {
  for (const key of ['latent_id', 'latent_start_id', 'latent_end_id', 'max_latent_token']) delete config[key]
  for (const [id, , key] of MARKERS) config[`${key}_token_id`] = id
  for (const key of KEPT_SETTINGS) config.text_config[key] = source[key]
  config.tie_word_embeddings = config.text_config.tie_word_embeddings = source.tie_word_embeddings && !untied
  config.text_config.head_dim = headSize
  config.text_config.rope_scaling.mrope_section = [6, 5, 5].map(share => share * headSize / 32)
  config.vision_config.out_hidden_size = source.hidden_size
})
