import { readFileSync, truncateSync } from 'node:fs'
import t from 'tap'
import { readCheckpoint } from '../../src/checkpoint/checkpoint.ts'
import { resolveModel } from '../../src/checkpoint/resolve.ts'
import { CHECKPOINT, CheckpointCopy } from './copies.ts'

const SHARD = 'model-00002-of-00002.safetensors'
const essence = ({ spec: { tensors, ...spec }, settings: { video, ...settings }, template }) => ({
  spec,
  settings,
  template: template.text,
  tensors: tensors.map(({ name, shape }) => `${name} ${shape}`).sort()
})
const original = essence(await readCheckpoint(CHECKPOINT))
const config = change => copy => copy.edit('config.json', change)

t.test('reads every number from the files', async t => {
  t.match(original.spec, {
    decoder: {
      layers: 3,
      width: 128,
      heads: 4,
      kvHeads: 2,
      headSize: 128,
      vocabulary: 512,
      tied: false,
      ropeTheta: 5e6,
      mropeSection: [24, 20, 20]
    },
    vision: { blocks: 3, width: 144, positionGridSide: 16, deepstackBlocks: [0, 1], mean: [0.5, 0.5, 0.5] },
    latentTokens: { start: 488, step: 487, end: 489 },
    eosTokens: [482, 480]
  })
  t.strictSame(original.settings, {
    sampling: { temperature: 0.7, topK: 20, topP: 0.8, minP: 0, repetitionPenalty: 1 },
    latentBudget: 8,
    imageToken: 485,
    videoTokens: { start: 483, pad: 486, end: 484 },
    tokenSide: 32,
    minPixels: 4096,
    maxPixels: 1048576
  })
})

const moveTemplate =
  (name, wrap = text => text) =>
    copy => {
      if (name === 'chat_template.json') copy.write(name, {})
      copy.edit(name, json => {
        json.chat_template = wrap(copy.read('chat_template.jinja'))
      })
      copy.remove('chat_template.jinja')
    }
const SAME_MODEL = {
  'transformers 5': copy => copy.toTransformers5(),
  'one weights file': copy => copy.rewriteWeights(tensor => tensor),
  'template in chat_template.json': moveTemplate('chat_template.json'),
  'template in tokenizer_config.json': moveTemplate('tokenizer_config.json'),
  'a list of named templates': moveTemplate('tokenizer_config.json', template => [
    { name: 'tools', template: '' },
    { name: 'default', template }
  ]),
  'min_pixels and max_pixels, which win over size': copy =>
    copy.edit('preprocessor_config.json', json =>
      Object.assign(json, { min_pixels: 4096, max_pixels: 1048576, size: { shortest_edge: 1, longest_edge: 2 } })
    ),
  'null min_pixels': copy =>
    copy.edit('preprocessor_config.json', json => Object.assign(json, { min_pixels: null, max_pixels: null })),
  'saved on Windows': copy => {
    for (const name of ['config.json', 'tokenizer.json', 'chat_template.jinja']) {
      copy.write(name, `\ufeff${copy.read(name)}\n`.replaceAll('\n', '\r\n'))
    }
  }
}
for (const [name, rewrite] of Object.entries(SAME_MODEL)) {
  t.test(`the same model: ${name}`, async t => {
    const copy = new CheckpointCopy(t)
    await rewrite(copy)
    t.strictSame(essence(await readCheckpoint(copy.folder)), original)
  })
}

t.test('without generation_config.json: greedy, and the end of sequence from config.json', async t => {
  const copy = new CheckpointCopy(t)
  copy.remove('generation_config.json')
  const { spec, settings } = await readCheckpoint(copy.folder)
  t.strictSame([spec.eosTokens, settings.sampling.temperature], [[482], 0])
})

const REFUSED: Array<[RegExp, (copy: CheckpointCopy) => unknown]> = [
  [/config\.json is missing/, copy => copy.remove('config.json')],
  [/config\.json has invalid JSON/, copy => copy.write('config.json', copy.read('config.json').slice(0, 99))],
  [/config\.json must hold a JSON object/, copy => copy.write('config.json', 'null')],
  [/config\.json cannot be read as UTF-8/, copy => copy.write('config.json', Buffer.from('\ufeff{}', 'utf16le'))],
  [
    /model_type is "qwen3_vl_moe"/,
    config(json => {
      json.model_type = 'qwen3_vl_moe'
    })
  ],
  [
    /quantization_config is set/,
    config(json => {
      json.quantization_config = { quant_method: 'fp8' }
    })
  ],
  [
    /text_config\.rope_scaling\.rope_type is "yarn"/,
    config(json => {
      json.text_config.rope_scaling.rope_type = 'yarn'
    })
  ],
  [
    /mrope_interleaved is false/,
    config(json => {
      json.text_config.rope_scaling.mrope_interleaved = false
    })
  ],
  [
    /text_config\.hidden_act is "gelu"/,
    config(json => {
      json.text_config.hidden_act = 'gelu'
    })
  ],
  [
    /text_config\.attention_bias is true/,
    config(json => {
      json.text_config.attention_bias = true
    })
  ],
  [
    /text_config\.hidden_size is "128"/,
    config(json => {
      json.text_config.hidden_size = '128'
    })
  ],
  [
    /num_key_value_heads \(3\) must divide/,
    config(json => {
      json.text_config.num_key_value_heads = 3
    })
  ],
  [
    /vision_config\.spatial_merge_size is 1/,
    config(json => {
      json.vision_config.spatial_merge_size = 1
    })
  ],
  [
    /deepstack_visual_indexes is \[0,3\]/,
    config(json => {
      json.vision_config.deepstack_visual_indexes = [0, 3]
    })
  ],
  [
    /latent_end_id is missing/,
    config(json => {
      delete json.latent_end_id
    })
  ],
  [
    /latent_id is 486, which is not <\|latent\|> in .*tokenizer\.json/,
    config(json => {
      json.latent_id = 486
    })
  ],
  [
    /generation_config\.json: eos_token_id is \[512\]/,
    copy =>
      copy.edit('generation_config.json', json => {
        json.eos_token_id = [512]
      })
  ],
  [
    /preprocessor_config\.json: patch_size must be 16/,
    copy =>
      copy.edit('preprocessor_config.json', json => {
        json.patch_size = 14
      })
  ],
  [
    /preprocessor_config\.json: image_std/,
    copy =>
      copy.edit('preprocessor_config.json', json => {
        json.image_std = [0, 1, 1]
      })
  ],
  [/tokenizer\.json is missing/, copy => copy.remove('tokenizer.json')],
  [
    /tokenizer\.json: model\.vocab\.zz is 600/,
    copy =>
      copy.edit('tokenizer.json', json => {
        json.model.vocab.zz = 600
      })
  ],
  [/has no chat template/, copy => copy.remove('chat_template.jinja')],
  [/has neither model\.safetensors nor/, copy => copy.remove('model.safetensors.index.json')],
  [/00002\.safetensors is missing/, copy => copy.remove(SHARD)],
  [
    /00002\.safetensors: model\.\S+ ends at byte .* cut short/,
    copy => copy.write(SHARD, readFileSync(copy.path(SHARD)).subarray(0, -1))
  ],
  [/00002\.safetensors is cut short or is not safetensors/, copy => truncateSync(copy.path(SHARD), 0)],
  [
    /00002\.safetensors is a Git LFS pointer/,
    copy => copy.write(SHARD, 'version https://git-lfs.github.com/spec/v1\n')
  ],
  [
    /00002\.safetensors lacks lm_head\.weight/,
    copy =>
      copy.edit('model.safetensors.index.json', json => {
        for (const name in json.weight_map) json.weight_map[name] = SHARD
      })
  ],
  [
    /weight_map\.lm_head\.weight is "\.\.\/x\.safetensors"/,
    copy =>
      copy.edit('model.safetensors.index.json', json => {
        json.weight_map['lm_head.weight'] = '../x.safetensors'
      })
  ]
]
for (const [message, damage] of REFUSED) {
  t.test(`refused: ${message.source}`, async t => {
    const copy = new CheckpointCopy(t)
    damage(copy)
    await t.rejects(readCheckpoint(copy.folder), { name: 'CheckpointError', message })
  })
}

t.test('resolving a source', async t => {
  t.strictSame(await resolveModel(`${CHECKPOINT}/`), { id: 'checkpoint', root: CHECKPOINT, folder: CHECKPOINT })
  await t.rejects(resolveModel(`${CHECKPOINT}/config.json`), /is a file/)
  for (const source of ['', './absent/model', '/absent/model', 'a/b@../c']) {
    await t.rejects(resolveModel(source), /There is no folder/)
  }
})
