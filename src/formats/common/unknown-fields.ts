// A field that a route's schema lacks is refused if other servers would answer differently for it. Otherwise it is
// ignored, and named to the caller.
import { unsupported } from './schema.ts'

type Fields = Record<string, unknown>

interface Shape {
  properties?: Record<string, Shape>
  items?: Shape
}

interface Rule {
  /** Whether this value asks for nothing. */
  harmless: (value: unknown, request: Fields) => boolean
  advice?: string
}

const MOST_NAMED = 16
const LONGEST_NAME = 64
/** Every key of these would change the answer. */
const CLOSED_OBJECTS = /^(mm_processor_kwargs|structured_outputs)\./

const never = (): boolean => false
const empty = (value: unknown): boolean => value === '' || (typeof value === 'object' && Object.keys(value as object).length === 0)
const only = (...values: unknown[]): Rule['harmless'] => value => values.includes(value)

function rules (...groups: Array<[names: string, harmless: Rule['harmless'], advice?: string]>): Map<string, Rule> {
  return new Map(groups.flatMap(([names, harmless, advice]) => names.split(' ').map(name => [name, { harmless, advice }] as const)))
}

const NOTHING_STORED = 'Nothing is stored, so send the whole history in `input`.'

/** Fields of OpenAI, Anthropic, vLLM, SGLang, llama.cpp, Ollama and transformers. */
const REQUEST_RULES = rules(
  ['previous_response_id conversation', never, NOTHING_STORED],
  ['functions', empty, 'Use `tools`.'],
  ['function_call', only('none', 'auto'), 'Use `tool_choice`.'],
  ['guided_json guided_regex guided_choice guided_grammar json_schema', never, 'Use `structured_outputs`.'],
  ['regex ebnf grammar format', only(''), 'Use `structured_outputs`.'],
  ['max_new_tokens n_predict num_predict', only(-1), 'Use `max_tokens`.'],
  ['min_new_tokens', only(0), 'Use `min_tokens`.'],
  ['sampling_seed', never, 'Use `seed`.'],
  ['think', only(true), 'Use `enable_thinking`.'],
  ['reasoning_budget thinking_budget', only(-1), 'Use `thinking_token_budget`.'],
  ['min_pixels max_pixels', never, 'Put it in `mm_processor_kwargs`.'],
  ['system images documents', empty, 'Put it in the messages.'],
  ['tools suffix prompt bad_words options mcp_servers lora lora_path logits_processors stop_regex', empty],
  ['media_io_kwargs vllm_xargs custom_params logprob_token_ids image_data video_data audio_data', empty],
  ['audio web_search_options container prompt_logprobs allowed_token_ids truncate_prompt_tokens chat_template', never],
  ['prompt_embeds structural_tag guided_whitespace_pattern custom_logit_processor lora_request samplers', never],
  ['repetition_detection', never],
  ['echo use_beam_search background no_stop_trim return_hidden_states return_tokens_as_token_ids raw logprobs', only(false)],
  ['continue_final_message', only(false)],
  ['include_reasoning separate_reasoning do_sample add_generation_prompt', only(true)],
  ['n n_cmpl num_beams length_penalty typical_p typ_p tfs_z', only(1)],
  ['top_logprobs n_probs mirostat dynatemp_range xtc_probability dry_multiplier top_a no_repeat_ngram_size', only(0)],
  ['top_n_sigma', only(0, -1)],
  ['repeat_last_n', only(-1)],
  ['reasoning_format', only('auto', 'deepseek', 'parsed')],
  ['tool_choice', only('none', 'auto')],
  ['modalities', value => Array.isArray(value) && value.every(modality => modality === 'text')],
  ['best_of', (value, request) => value === (request.n ?? 1)]
)

/** The same for messages, their parts and other inner objects. */
const INNER_RULES = rules(
  ['file_id', never, "Nothing is stored, so send the file's bytes."],
  ['function_call', never, 'Use `tool_calls`.'],
  ['images', empty, 'Put each picture in a content part.'],
  ['resized_width resized_height total_pixels', never, 'Use `min_pixels` and `max_pixels`.'],
  ['fps sample_fps nframes num_frames min_frames max_frames', never, 'Use `mm_processor_kwargs.fps`.'],
  ['audio video_start video_end', never],
  ['exclude prefix partial disable_any_whitespace disable_additional_properties', only(false)]
)

/** Throws for an unknown field that would change the answer. Gives the paths of the others, up to a limit. */
export function ignoredFields (schema: object, request: object): string[] {
  const ignored = new Map<string, string>()

  function onUnknown (path: string, key: string, value: unknown): void {
    const rule = (path === '' ? REQUEST_RULES : INNER_RULES).get(key)
    const name = path + key.slice(0, LONGEST_NAME)
    if (rule ? !rule.harmless(value, request as Fields) : CLOSED_OBJECTS.test(path)) throw unsupported(name, rule?.advice)
    // A field that every message has is named once.
    if (rule === undefined && ignored.size < MOST_NAMED && !ignored.has(key)) ignored.set(key, name)
  }

  function visit ({ properties, items }: Shape, value: unknown, path: string): void {
    if (Array.isArray(value)) {
      if (items?.properties) value.forEach((item, i) => visit(items, item, `${path}[${i}]`))
    } else if (properties && typeof value === 'object') {
      const prefix = path && `${path}.`
      for (const key in value) {
        const item = (value as Fields)[key]
        if (item == null) continue
        if (!Object.hasOwn(properties, key)) onUnknown(prefix, key, item)
        else if (typeof item === 'object') visit(properties[key] as Shape, item, prefix + key)
      }
    }
  }

  visit(schema, request, '')
  return [...ignored.values()]
}

function escaped (name: string): string {
  let text = ''
  for (const character of name.toWellFormed()) {
    text += '[]'.includes(character) ? character : encodeURIComponent(character)
    if (text.length >= 1.5 * LONGEST_NAME) break
  }
  return text
}

/** The names as a header's value: percent-encoded, and short enough for the buffers of proxies. */
export const fieldList = (names: string[]): string => names.map(escaped).join(', ')
