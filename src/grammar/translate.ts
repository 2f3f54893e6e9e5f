import { TooManyNodesError } from 'refa'
import { automatonRules } from './automaton-rules.ts'
import { readGbnf } from './gbnf.ts'
import { JsonRules } from './json/values.ts'
import { automatonOf } from './patterns.ts'
import { END, type Item, liveRules, rule, type Rule } from './rules.ts'
import { type CallableTool, GrammarError, type GrammarSpec, tooComplex, Unenforceable } from './types.ts'

const MAX_RULES = 20_000
/** Of keys, values and choices together. The engine has a state for each. */
const MAX_FIXED_CHARACTERS = 200_000
const NOTHING_FITS = 'admits no answer at all'

function regexRules (pattern: string): Rule {
  try {
    return automatonRules(automatonOf(pattern, 'whole'), { spell: set => [[{ set, words: pattern }]], then: END })
  } catch (error) {
    throw error instanceof Unenforceable ? new Unenforceable(`has ${error.message}, which cannot be enforced`) : error
  }
}

function callRules (tools: readonly CallableTool[]): Rule {
  const json = new JsonRules()
  const calls = tools.map(({ name, parameters = { properties: {} }, strict = false }): Item[] => {
    try {
      const object = json.translate(parameters, { strict, also: { type: 'object' } })
      if (liveRules(object).get(object)?.length === 0) throw new GrammarError('admits no object at all')
      return [`${JSON.stringify(name)}, "arguments": `, object]
    } catch (error) {
      if (error instanceof GrammarError) error.message = `has the function "${name}", whose schema ${error.message}`
      throw error
    }
  })
  return rule(['{"name": ', { options: calls }, '}'])
}

function bodyRules (body: GrammarSpec['body']): Rule {
  switch (body.type) {
    case 'json': return new JsonRules().translate(body.schema ?? { type: 'object' }, { strict: true })
    case 'regex': return regexRules(body.pattern)
    case 'choice': return { options: body.choices.map(choice => [choice.toWellFormed()]) }
    case 'grammar': return readGbnf(body.grammar)
    case 'call': return callRules(body.tools)
  }
}

/** The spec's rules with their options, root first. */
export function translate ({ before, body, after }: GrammarSpec): Map<Rule, Item[][]> {
  try {
    const root = rule([before, bodyRules(body), after])
    const rules = liveRules(root)
    if (rules.get(root)?.length === 0) throw new GrammarError(NOTHING_FITS)
    const fixedCharacters = [...rules.values()].flat(2).reduce((sum, item) => sum + (typeof item === 'string' ? item.length : 0), 0)
    if (rules.size > MAX_RULES || fixedCharacters > MAX_FIXED_CHARACTERS) throw tooComplex()
    return rules
  } catch (error) {
    // The stack ran out, or an automaton grew past its limit.
    throw error instanceof RangeError || error instanceof TooManyNodesError ? tooComplex() : error
  }
}
