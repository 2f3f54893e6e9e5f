import t from 'tap'
import { answerIn, answerOf, sameAnswer } from '../../src/workflows/answers.ts'
import { chooseBenchmark, promptFor } from '../../src/workflows/eval/benchmarks.ts'

const OPTIONS = { A: 'red', B: 'dark blue', C: '12', D: '1' }

function question (cells: object, options = {}): any {
  const entries = Object.entries({ answer: 'B', ...cells }).map(([name, value]) => [name, `${value}`] as const)
  return { place: 'row', text: 'Which?', cells: new Map(entries), options: new Map(Object.entries(options)) }
}

const rules = (name: string) => chooseBenchmark(`${name}.tsv`, []).benchmark
const score = (name: string, rows: Array<[object, boolean]>) =>
  rules(name).score(rows.map(([cells, correct]) => ({ question: question(cells), correct })))

t.test('each benchmark grades by its own rule', async (t) => {
  const float = (answer) => ({ answer, answer_type: 'float' })
  const cases: Array<[string, object, string[], string[]]> = [
    ['MMStar', {}, ['B', '(B).', 'I pick **B**', 'The answer is B, as A is too pale', 'Dark blue'],
      ['A', 'A or B', '', 'BAD', 'b']],
    ['MME-RealWorld', {}, ['B', 'The best answer is (B)', 'b'], ['C', 'none']],
    ['MME-RealWorld', { answer: 'A' }, ['A'], ['']],
    ['WeMath', {}, ['B', 'A is wrong. <Answer>: B.'], ['I pick B']],
    ['DynaMath', float(3.142), ['3.1416', '1π', '3.142 cm', '{"short answer": "3.142"}'], ['3.14', 'about 3.142', '']],
    ['DynaMath', float(0), ['0', '-0.0005'], ['', 'zero']],
    ['DynaMath', { answer_type: 'multiple choice' }, ['b', '(B)', 'B because'], ['C', 'It has to be B']],
    ['DynaMath', { answer: 'Light red', answer_type: 'text' }, ['light red', 'red'], ['blue', '']],
    ['generic', { answer: 'C' }, ['c', '12', 'C. 12'], ['1', 'D']],
    ['generic', { answer: 'dark blue' }, ['B', 'Dark  blue.'], ['A']]
  ]
  for (const [name, cells, right, wrong] of cases) {
    const verdicts = [...right, ...wrong].map((reply) => rules(name).grade(question(cells, OPTIONS), reply))
    t.same(await Promise.all(verdicts), [...right.map(() => true), ...wrong.map(() => false)], `${name}: ${right}`)
  }
})

t.test('matching forgives form, not content', async (t) => {
  for (const [a, b] of [['Red.', 'red'], ['40.0', '40'], ['0.50', '0.5'], ['0.0', '0']]) t.ok(sameAnswer(a, b), a)
  for (const [a, b] of [['40', '4'], ['007', '7'], ['-1', '1'], ['142', '42'], ['', '.']]) t.notOk(sameAnswer(a, b), a)
  t.equal(answerIn('<reason>A?</reason><ANSWER> B </answer><answer>C</answer>'), 'B')
  t.equal(answerIn('<Answer>: B'), '<Answer>: B')
})

t.test('the answer is the first block that the server marks, or else that the text holds', async (t) => {
  const reply = (...pieces: Array<[string, boolean?]>) => answerOf({
    message: { content: pieces.map(([text]) => text).join('') },
    trace: [{ type: 'reason', text: 'C' }, ...pieces.map(([text, tagged]) => ({ type: 'answer', text, tagged }))]
  })
  t.equal(reply(['It is the dog.\n', false], [' B', true]), 'B')
  t.equal(reply(['B', true], [' since A is wrong', false], ['A', true]), 'B')
  t.equal(reply(['It is ', false], ['B', false]), 'It is B')
  t.equal(reply(['Say <answer>A</answer>?</think>So <answer>B</answer>', false]), 'B')
  t.throws(() => reply(['It is the dog.\n'], ['B']), /does not say which part/)
})

t.test('HR-Bench averages its cycles, and DynaMath reports its worst case', async (t) => {
  const cycles = [[0, true], [0, true], [0, true], [1, false]] as const
  t.equal(score('HRBench4K', cycles.map(([cycle, right]) => [{ cycle_category: cycle }, right])).accuracy, 0.5)
  t.match(score('DynaMath', [[{ qid: 1 }, true], [{ qid: 1 }, true], [{ qid: 2 }, true], [{ qid: 2 }, false]]),
    { accuracy: 0.75, other_metrics: { 'worst case': 0.5 } })
})

t.test('WeMath scores a problem by its steps and its whole', async (t) => {
  const problem = (id, ...marks: number[]): Array<[object, boolean]> => marks.map((mark, i) =>
    [{ id, key: `${marks.length - 1}steps_${i === marks.length - 1 ? 'multi' : i + 1}` }, mark === 1])
  t.match(score('WeMath', [
    ...problem('mastered', 1, 1, 1), ...problem('no transfer', 1, 1, 1, 0),
    ...problem('partly by rote', 1, 0, 1), ...problem('by rote', 0, 0, 1), ...problem('cut', 1, 1, 1).slice(1)
  ]), { accuracy: 1.5 / 4, other_metrics: { 'loose score': 2.5 / 4, 'two steps': 1, 'three steps': 0 } })
})

t.test('the rule goes by name, then by columns, and the paper\'s score only with its own file', async (t) => {
  t.match(chooseBenchmark('/data/hr_bench_8k.tsv', []), { benchmark: { name: 'HRBench' }, paper: 0.749 })
  t.equal(chooseBenchmark('MME-RealWorld-Lite.tsv', []).paper, undefined)
  t.equal(chooseBenchmark('mine.tsv', [question({ problem_version: 'Text Lite' })]).benchmark.name, 'MathVerse')
  t.equal(chooseBenchmark('mine.tsv', [question({})]).benchmark.name, 'generic')
  t.throws(() => chooseBenchmark('DynaMath.tsv', [question({})]), /row: DynaMath needs a value under "qid"/)
  t.throws(() => chooseBenchmark('a.tsv', [], 'nope'), /Choose from VStarBench/)
})

t.test('prompts', async (t) => {
  const asked = question({ hint: 'Look up.' }, { A: 'x', B: 'y' })
  t.equal(promptFor(asked, rules('MMStar'), 'Go.'), 'Hint: Look up.\nQuestion: Which?\nOptions:\nA. x\nB. y\nGo.')
  t.equal(promptFor(question({}), rules('MMStar'), ''), 'Which?')
  t.match(promptFor(asked, rules('VStarBench')), /step by step: reason/)
  t.notMatch(promptFor(asked, rules('RealWorldQA')), /step by step/)
})
