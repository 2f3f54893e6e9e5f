import { join } from 'node:path'
import { Fields } from './fields.ts'
import type { ModelConfig } from './model-config.ts'

export interface AddedToken {
  id: number
  content: string
  special: boolean
  normalized: boolean
  single_word: boolean
  lstrip: boolean
  rstrip: boolean
}

export interface TokenizerDefinition {
  file: string
  /** All of tokenizer.json. */
  json: Record<string, unknown>
  /** Byte-level spellings and their ids. */
  vocab: Record<string, number>
  addedTokens: AddedToken[]
  /** Rows of the embedding table. Every id is below it. */
  vocabulary: number
}

function readAddedToken (entry: Fields, id: number): AddedToken {
  const flag = (key: string): boolean => entry.values[key] === true
  return {
    id,
    content: entry.get('content', 'a string of some length', value => typeof value === 'string' && value !== ''),
    special: flag('special'),
    normalized: flag('normalized'),
    single_word: flag('single_word'),
    lstrip: flag('lstrip'),
    rstrip: flag('rstrip')
  }
}

export async function readTokenizerDefinition (folder: string, config: ModelConfig): Promise<TokenizerDefinition> {
  const { vocabulary } = config.decoder
  const fields = await Fields.read(join(folder, 'tokenizer.json'))
  fields.object('model').supportOnly('type', 'BPE')
  fields.object('decoder').supportOnly('type', 'ByteLevel')
  const vocab = fields.object('model').object('vocab')
  for (const spelling in vocab.values) vocab.index(spelling, vocabulary)

  const added = new Map<number, AddedToken>()
  // transformers also adds the tokens that only tokenizer_config.json lists.
  const listed = (await Fields.readOptional(join(folder, 'tokenizer_config.json')))?.object('added_tokens_decoder', {})
  for (const key of Object.keys(listed?.values ?? {})) {
    if (!/^\d+$/.test(key) || Number(key) >= vocabulary) listed?.fail(key, `is not a token id below ${vocabulary}`)
    added.set(Number(key), readAddedToken((listed as Fields).object(key), Number(key)))
  }
  for (const entry of fields.objects('added_tokens')) {
    const id = entry.index('id', vocabulary)
    added.set(id, readAddedToken(entry, id))
  }

  const { start, step, end } = config.latentTokens ?? {}
  const markers = [
    ['latent_start_id', start, 'latent_start'],
    ['latent_id', step, 'latent'],
    ['latent_end_id', end, 'latent_end'],
    ['image_token_id', config.imageToken, 'image_pad']
  ] as const
  for (const [key, id, name] of markers) {
    if (id === undefined) continue
    const token = added.get(id)
    if (token?.content !== `<|${name}|>`) {
      return config.fields.fail(key, `is ${id}, which is not <|${name}|> in ${fields.file}`)
    }
    // Prompts spell the latent markers out, and nobody may type an image pad, whatever the file says.
    token.special = id === config.imageToken
  }
  const videoPad = added.get(config.videoTokens?.pad ?? -1)
  if (videoPad !== undefined) videoPad.special = true
  return {
    file: fields.file,
    json: fields.values,
    vocab: vocab.values as Record<string, number>,
    addedTokens: [...added.values()].sort((a, b) => a.id - b.id),
    vocabulary
  }
}
