import { existsSync, writeFileSync } from 'node:fs'
import { resolve } from 'node:path'
import t from 'tap'
import { curateText } from '../../src/workflows/curate/report.ts'
import { runCurate } from '../../src/workflows/curate/run.ts'
import { swimbird } from './cli.ts'
import { picture, readJson, readJsonLines, trainingRecord } from './files.ts'
import { completion, picturesOf, refuse, startMock, textOf } from './mock-server.ts'

// Each question spells out how the mock does on it: right when greedy, then right of 8 without and with the hint.
const QUESTIONS = ['1 8 8', '0 1 6', '0 5 5', '0 0 0', '0 7 6']
const [scene, hint] = [await picture('scene'), await picture('hint')]

function answers (body, count = body.n) {
  const [greedy, base, hinted] = /(\d) (\d) (\d)/.exec(textOf(body))!.slice(1).map(Number)
  const right = body.temperature === 0 ? greedy : picturesOf(body).length === 2 ? hinted : base
  const drawnBefore = body.temperature === 0 ? 0 : 8 - body.n
  return completion(Array.from({ length: count }, (_, i) =>
    `<answer>${drawnBefore + i < right ? 'Yes.' : 'no'}</answer>`))
}

async function setUp (t, handler: Parameters<typeof startMock>[0] = (body) => answers(body)) {
  const candidates = QUESTIONS.map((question) =>
    ({ id: question, ...trainingRecord(question, 'yes', ['scene.png'], ['hint.png']) }))
  const dir = t.testdir({
    data: {
      'scene.png': scene,
      'hint.png': hint,
      'mazes.json': JSON.stringify(candidates),
      'sums.jsonl': ['a', 'b', 'c'].map((question) => JSON.stringify(trainingRecord(question, '1'))).join('\n')
    }
  })
  const mock = await startMock(handler)
  t.teardown(mock.close)
  const [data, out] = [`${dir}/data`, `${dir}/out`]
  const defaults =
    { instruction: '', hintNote: '', samples: 8, temperature: 1, threshold: 0.75, concurrency: 2, seed: 0 }
  const run = (options = {}) => runCurate({ ...defaults, inputs: [data], out, endpoint: mock.endpoint, ...options })
  return { mock, data, out, run, candidates }
}

const outcomes = ({ decided }) => decided.slice(0, 5).map(({ outcome }) => outcome)
const EXPECTED = ['easy', 'vision', 'interleaved', 'interleaved', 'hint_hurts']

t.test('the command runs the three stages', async (t) => {
  const { mock, data, out, candidates } = await setUp(t)
  const { code, stdout } = await swimbird(['curate', data, '--url', mock.url, '--out', out, '--text-count', '2'])
  t.equal(code, 0)
  t.match(stdout, /model-labelled[^]*mazes.json +3 +0 +1 +2\n.*sums.jsonl +2 +2 +0 +0\n +Total +5 +2 +1 +2/)
  t.same(readJsonLines(`${out}/decisions.jsonl`).slice(0, 5).map(({ outcome }) => outcome), EXPECTED)
  t.same(mock.bodies.map(({ n }) => n).sort(), [...Array(5).fill(1), ...Array(8).fill(8)], 'samples share a request')
  t.same(mock.bodies.map(picturesOf).find(({ length }) => length === 2), [scene, hint])
  t.notMatch(JSON.stringify(mock.bodies), /Look first|<image>/)

  const records = readJson(`${out}/records.json`)
  const [vision, interleaved] = ['0 1 6', '0 5 5'].map((id) => records.find((record) => record.id === id))
  t.equal(vision.conversations[1].value, '<image>')
  t.match(vision.curation, { mode: 'vision', pass_base: 0.125, pass_hint: 0.75, model_labelled_by: 'mock' })
  t.same(interleaved.conversations, candidates[2].conversations)
  t.ok([...vision.image, ...vision.reasoning_image].every((path) => existsSync(resolve(out, path))))
})

t.test('a server that ignores n is asked until there are enough samples', async (t) => {
  const { run } = await setUp(t, (body) => answers(body, 1))
  t.same(outcomes(await run()), EXPECTED)
})

t.test('a judge decides what does not match, once for each distinct answer', async (t) => {
  const { run } = await setUp(t, (body) => completion(Array(body.n).fill(body.n === 1 ? 'unsure' : 'indeed')))
  const judge = await startMock((body) => completion([textOf(body).includes('indeed') ? 'yes' : 'no']))
  t.teardown(judge.close)
  t.same(outcomes(await run({ judge: judge.endpoint })), Array(5).fill('vision'))
  t.equal(judge.bodies.length, 10)
})

t.test('resumes at the stage that failed, and not under other settings or pictures', async (t) => {
  let broken = true
  const { mock, data, run } = await setUp(t, (body, response) =>
    broken && textOf(body) === '0 1 6' && picturesOf(body).length === 2 ? refuse(response, 500, 'oops') : answers(body))
  const first = await run()
  t.same(outcomes(first), EXPECTED.with(1, 'failed'))
  t.match(curateText(first), /HTTP 500: oops +1/)
  broken = false
  t.same(outcomes(await run()), EXPECTED)
  t.same(outcomes(await run({ threshold: 0.5 })), EXPECTED.with(2, 'vision'))
  t.equal(mock.bodies.length, 14)
  await t.rejects(run({ samples: 4 }), /samples was 8 and is now 4/)
  writeFileSync(`${data}/hint.png`, scene)
  await t.rejects(run(), /input was/)
})

t.test('a reply that was cut off gives no label, and a higher limit asks again for those alone', async (t) => {
  const { mock, data, out } = await setUp(t, (body) => {
    const reply = answers(body)
    const isLong = textOf(body).startsWith('1 8 8') || (textOf(body).includes('0 1 6') && picturesOf(body).length === 2)
    if (isLong && body.max_tokens < 100) reply.choices.at(-1)!.finish_reason = 'length'
    return reply
  })
  const curate = async (limit: string) => {
    const before = mock.bodies.length
    const result = await swimbird(['curate', `${data}/mazes.json`, '--url', mock.url, '--out', out, '--max-tokens', limit])
    return { ...result, requests: mock.bodies.length - before, outcomes: outcomes({ decided: readJsonLines(`${out}/decisions.jsonl`) }) }
  }
  t.match(await curate('8'), { code: 1, stderr: /higher --max-tokens/, outcomes: ['cut_off', 'cut_off', ...EXPECTED.slice(2)] })
  t.equal(readJson(`${out}/records.json`).length, 2)
  t.match(await curate('100'), { code: 0, requests: 2, outcomes: EXPECTED })
})

t.test('bad records are named before any request, and inputs are never overwritten', async (t) => {
  const { mock, data, run, candidates: [good] } = await setUp(t)
  await t.rejects(run({ out: data }), /would go over/)
  for (const [record, message] of [
    [null, /record 2: "conversations" must be/],
    [{ ...good, conversations: good.conversations.toReversed() }, /record 2: needs a turn from "human"/],
    [{ ...good, image: [] }, /record 2: "image" lists 0 picture\(s\) for 1/],
    [{ ...good, reasoning_image: 'gone.png' }, /record 2: cannot read the picture/],
    [{ ...good, answer: ' ' }, /record 2: "answer" must be/]
  ] as const) {
    writeFileSync(`${data}/mazes.json`, JSON.stringify([good, record]))
    await t.rejects(run(), message)
  }
  t.equal(mock.bodies.length, 0)
})
