// Fills in the operator's values for the fields that a caller leaves out.

type Fields = Record<string, unknown>

/** Objects that take defaults key by key. Any other is the caller's whole, or the default whole. */
const MERGED = new Set(['mm_processor_kwargs', 'chat_template_kwargs', 'stream_options'])

/** Fields that settle the same thing, so that a caller who gives one gets the default of none. */
const RIVALS = [
  'max_tokens max_completion_tokens',
  'repetition_penalty repeat_penalty',
  'response_format structured_outputs',
  'logprobs top_logprobs',
  'add_generation_prompt continue_final_message',
  'mm_processor_kwargs.min_pixels mm_processor_kwargs.max_pixels mm_processor_kwargs.size',
  'reasoning_mode reasoning_effort enable_thinking chat_template_kwargs.enable_thinking reasoning thinking'
].map(names => names.split(' '))

function isGiven (request: Fields, path: string): boolean {
  const [outer = '', inner] = path.split('.')
  return (inner === undefined ? request[outer] : (request[outer] as Fields | undefined)?.[inner]) != null
}

/** `names` are the fields that may have a default on the body's route. */
export function withDefaults<Body extends object> (body: Body, defaults: Fields, names: object): Body {
  const request = body as Fields
  const isLeftOut = (path: string): boolean =>
    !(RIVALS.find(paths => paths.includes(path)) ?? [path]).some(rival => isGiven(request, rival))
  const filled: Fields = {}
  for (const [name, value] of Object.entries(defaults)) {
    if (!(name in names)) continue
    if (MERGED.has(name)) {
      const missing = Object.entries(value ?? {}).filter(([key]) => isLeftOut(`${name}.${key}`))
      filled[name] = { ...request[name] as Fields, ...Object.fromEntries(missing) }
    } else if (isLeftOut(name)) {
      filled[name] = value
    }
  }
  return Object.assign(body, filled)
}
