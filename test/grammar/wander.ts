// A model with no sense at all: it picks at random among the tokens that a grammar allows.
import { Ajv } from 'ajv'
import { Ajv2020 } from 'ajv/dist/2020.js'
import addFormats from 'ajv-formats'

const MAX_STEPS = 1500
const strictUtf8 = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true })
export const allows = (mask, token) => (mask[token >> 5] >>> token & 1) === 1

/** Draft 4's `id` and flags, as Ajv takes them. */
function modernised (value) {
  if (Array.isArray(value)) return value.map(modernised)
  if (typeof value !== 'object' || value === null) return value
  const schema = Object.fromEntries(Object.entries(value).map(([key, one]) => [key, key === 'enum' || key === 'const' ? one : modernised(one)]))
  for (const key of ['id', '$schema']) if (typeof schema[key] === 'string') delete schema[key]
  for (const [flag, bound] of [['exclusiveMinimum', 'minimum'], ['exclusiveMaximum', 'maximum']]) {
    if (schema[flag] === true) schema[flag] = schema[bound]
    else if (schema[flag] === false) delete schema[flag]
  }
  return schema
}

const validators = [Ajv, Ajv2020].map(Validator => addFormats(new Validator({ strict: false, logger: false, validateSchema: false, addUsedSchema: false, ownProperties: true })))

export async function validatorOf (schema) {
  return validators[/prefixItems|dependent[RS]/.test(JSON.stringify(schema)) ? 1 : 0].compile(modernised(schema))
}

const closersOf = new WeakMap()

/** Undefined if it does not finish in time. Throws if it is stranded, or writes broken UTF-8. */
export async function wander (grammar, { tokens, eos, random, onMask = milliseconds => {} }) {
  if (!closersOf.has(tokens)) {
    closersOf.set(tokens, Array.from({ length: tokens.size }, (_, token) => token).filter(token => /^[\n"\]},:@.]{1,3}$/.test(tokens.textBytesOf(token))))
  }
  const pick = list => list[Math.floor(random() * list.length)]
  const matcher = await grammar.start()
  const written = [Buffer.alloc(0)]
  try {
    for (let step = 0; step < MAX_STEPS; step++) {
      const began = performance.now()
      const mask = await matcher.advance(written.at(-1))
      onMask(performance.now() - began)
      const words = []
      for (let word = 0; word < mask.length; word++) if (mask[word] !== 0) words.push(word)
      if (words.length === 0) throw new Error(`stranded after ${Buffer.concat(written)}`)
      const word = pick(words)
      const closers = random() < 0.3 ? [eos, ...closersOf.get(tokens)].filter(token => allows(mask, token)) : []
      const token = pick(closers) ?? pick(Array.from({ length: 32 }, (_, bit) => 32 * word + bit).filter(one => allows(mask, one)))
      if (token === eos) return strictUtf8.decode(Buffer.concat(written))
      written.push(tokens.textBytesOf(token))
    }
  } finally {
    matcher.dispose()
  }
}

/** Park and Miller's generator. */
export const seededRandom = seed => () => (seed = seed * 48271 % 2147483647) / 2147483647
