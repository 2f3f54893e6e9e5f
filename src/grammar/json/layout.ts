// JSON's white space, bounded so that a reply cannot idle in it.
import { oneOf, Repetition, rule } from '../rules.ts'

const MAX_INDENT = 24

/** After a bracket or a comma, and before a closing bracket. */
export const BREAK = rule([], [' '], ['\n', new Repetition(rule([oneOf(' \t')])).between(0, MAX_INDENT)])
export const COLON = rule([':'], [': '])
