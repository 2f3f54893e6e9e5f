// Writes a checkpoint of a real shape with random weights, for timing: node bench/make-checkpoint.mjs SHAPE DIR
// It widens the test checkpoint, whose tokenizer and template it keeps.
import { join } from 'node:path'
import { copySideFiles, editJson, elements, writeWeights } from './checkpoint-format.mjs'

const EIGHT_B = { layers: 36, width: 4096, mlp: 12288, heads: 32, tied: false, blocks: 27, vit: 1152, vitMlp: 4304, deepstack: [8, 16, 24] }
const SHAPES = {
  '8b': EIGHT_B,
  '8b-quarter': { ...EIGHT_B, layers: 9, blocks: 7, deepstack: [2, 4, 6] },
  '2b': { layers: 28, width: 2048, mlp: 6144, heads: 16, tied: true, blocks: 24, vit: 1024, vitMlp: 4096, deepstack: [5, 11, 17] }
}
const [VOCABULARY, KV_HEADS, HEAD_SIZE, POSITIONS] = [151936, 8, 128, 2304]

const [name, folder] = process.argv.slice(2)
if (!Object.hasOwn(SHAPES, name) || !folder) {
  console.error(`usage: make-checkpoint.mjs ${Object.keys(SHAPES).join('|')} DIR`)
  process.exit(2)
}
const { layers, width, mlp, heads, tied, blocks, vit, vitMlp, deepstack } = SHAPES[name]

/** @returns {Map<string, number[]>} */
function tensorShapes () {
  const shapes = new Map()
  const add = (prefix, modules, biased) => {
    for (const [module, shape] of Object.entries(modules)) {
      shapes.set(`${prefix}${module}.weight`, shape)
      if (biased) shapes.set(`${prefix}${module}.bias`, [shape[0]])
    }
  }
  const [q, kv, merged] = [heads * HEAD_SIZE, KV_HEADS * HEAD_SIZE, 4 * vit]
  if (!tied) add('', { lm_head: [VOCABULARY, width] })
  add('model.language_model.', { embed_tokens: [VOCABULARY, width], norm: [width] })
  for (let layer = 0; layer < layers; layer++) {
    const at = `model.language_model.layers.${layer}.`
    add(at, { input_layernorm: [width], post_attention_layernorm: [width] })
    add(`${at}self_attn.`, { q_proj: [q, width], k_proj: [kv, width], v_proj: [kv, width], o_proj: [width, q], q_norm: [HEAD_SIZE], k_norm: [HEAD_SIZE] })
    add(`${at}mlp.`, { gate_proj: [mlp, width], up_proj: [mlp, width], down_proj: [width, mlp] })
  }
  add('model.visual.', { pos_embed: [POSITIONS, vit] })
  add('model.visual.', { 'patch_embed.proj': [vit, 3, 2, 16, 16] }, true)
  for (let block = 0; block < blocks; block++) {
    const at = `model.visual.blocks.${block}.`
    add(at, { norm1: [vit], norm2: [vit], 'attn.qkv': [3 * vit, vit], 'attn.proj': [vit, vit] }, true)
    add(`${at}mlp.`, { linear_fc1: [vitMlp, vit], linear_fc2: [vit, vitMlp] }, true)
  }
  for (const merger of ['merger', ...deepstack.map((_, index) => `deepstack_merger_list.${index}`)]) {
    add(`model.visual.${merger}.`, { norm: [merger === 'merger' ? vit : merged], linear_fc1: [merged, merged], linear_fc2: [width, merged] }, true)
  }
  return shapes
}

/** Park and Miller's generator, so that every run writes the same file. */
let seed = 1
const uniform = () => (seed = seed * 48271 % 2147483647) / 2147483647

/** @returns {import('./checkpoint-format.mjs').Tensor[]} */
function randomTensors () {
  const bf16 = value => new Uint16Array(Float32Array.of(value).buffer)[1]
  const normal = () => 0.02 * Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform())
  const levels = Uint16Array.from({ length: 1 << 18 }, () => bf16(normal()))
  const noise = new Uint16Array(1 << 24).map(() => levels[Math.floor(uniform() * levels.length)])
  return [...tensorShapes()].map(([name, shape]) => ({
    name,
    shape,
    * values () {
      const isNorm = shape.length === 1 && name.endsWith('.weight')
      for (let left = elements(shape); left > 0;) {
        const piece = isNorm ? new Uint16Array(left).fill(bf16(1)) : noise.subarray(Math.floor(uniform() * noise.length / 2))
        yield piece.subarray(0, left)
        left -= piece.length
      }
    }
  }))
}

copySideFiles(folder)
editJson(join(folder, 'config.json'), config => {
  Object.assign(config, { max_latent_token: 32, tie_word_embeddings: tied })
  Object.assign(config.text_config, {
    num_hidden_layers: layers, hidden_size: width, intermediate_size: mlp, num_attention_heads: heads, num_key_value_heads: KV_HEADS, vocab_size: VOCABULARY, tie_word_embeddings: tied
  })
  Object.assign(config.vision_config, {
    depth: blocks, hidden_size: vit, intermediate_size: vitMlp, num_heads: 16, out_hidden_size: width, num_position_embeddings: POSITIONS, deepstack_visual_indexes: deepstack
  })
})
editJson(join(folder, 'preprocessor_config.json'), config => { config.size = { shortest_edge: 65536, longest_edge: 16777216 } })
// Every row of the embedding table gets a word, so that each step streams some text.
editJson(join(folder, 'tokenizer.json'), ({ model: { vocab }, added_tokens: added }) => {
  for (const { content, id } of added) vocab[content] = id
  for (let id = Object.keys(vocab).length; id < VOCABULARY; id++) vocab[`Ġt${id}`] = id
})
writeWeights(folder, randomTensors())
