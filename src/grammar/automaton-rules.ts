import type { CharSet, DFA } from 'refa'
import { edgesOf } from './patterns.ts'
import { type Item, remembered, Repetition, rule, type Rule, type Spend } from './rules.ts'

/** Counting a pattern's characters takes a rule for each state at each length. */
const MAX_COUNTING_RULES = 1000

export interface Spelling {
  /** The ways to write one character of a set. */
  spell: (set: CharSet) => Item[][]
  then: Rule
  spend?: Spend
  minLength?: number
  maxLength?: number
}

/** Where counting would take too many rules, a text may go on only with characters that keep its state. */
export function automatonRules (automaton: DFA, { spell, then, spend, minLength = 0, maxLength = Infinity }: Spelling): Rule {
  const mostRules = MAX_COUNTING_RULES + automaton.countNodes()
  const edges = new Map<DFA.ReadonlyNode, Array<[DFA.ReadonlyNode, Item[][]]>>()
  const spelledEdges = (node: DFA.ReadonlyNode): Array<[DFA.ReadonlyNode, Item[][]]> =>
    remembered(edges, node, () => [...edgesOf(node)].map(([target, set]) => [target, spell(set)]))
  const start = rule()
  let layer = new Map<DFA.ReadonlyNode, Rule>([[automaton.initial, start]])
  for (let length = 0, rules = 0; layer.size > 0; length++) {
    // Once length no longer matters, the layer leads back to itself.
    const isLast = length >= minLength && maxLength === Infinity
    const next = isLast ? layer : new Map<DFA.ReadonlyNode, Rule>()
    const isCrowded = !isLast && (rules += layer.size) > mostRules
    for (const [node, { options }] of layer) {
      spend?.()
      const isFinal = automaton.finals.has(node as DFA.Node)
      if (isCrowded) {
        const staying = spelledEdges(node).find(([target]) => target === node)?.[1] ?? []
        if (isFinal) options.push([new Repetition(rule(...staying)).between(Math.max(0, minLength - length), maxLength - length, then)])
        continue
      }
      if (isFinal && length >= minLength) options.push([then])
      for (const [target, ways] of length < maxLength ? spelledEdges(node) : []) {
        for (const way of ways) options.push([...way, remembered(next, target, () => rule())])
      }
    }
    if (isLast) break
    layer = next
  }
  return start
}
