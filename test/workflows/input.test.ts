import { appendFileSync, writeFileSync } from 'node:fs'
import fc from 'fast-check'
import t from 'tap'
import { readJsonValues } from '../../src/workflows/input/json-values.ts'
import { QuestionFile } from '../../src/workflows/input/question-file.ts'
import { picture, tsv } from './files.ts'

const dir = t.testdir({ images: { set: { 'kept.png': await picture('kept') } }, 'secret.txt': 'hunter2' })
const [one, two] = [(await picture(1)).toString('base64'), (await picture(2)).toString('base64')]

function saved (content: string | Buffer, name = 'set.tsv') {
  writeFileSync(`${dir}/${name}`, content)
  return `${dir}/${name}`
}

const read = (content: string | Buffer) => QuestionFile.use(saved(content), ['answer'], (file) =>
  Promise.all(file.questions.map(async (question) => ({
    index: question.index,
    text: question.text,
    options: [...question.options.values()],
    pictures: (await file.dataUrls(question)).map((url) => url.replace('data:image/png;base64,', ''))
  }))))

const rows = [
  { index: 7, question: 'Is it 5" wide,\nor 6?', A: 'None', B: 'é', image: 8, answer: 'A' },
  { index: 8, question: 'Two', image: one, answer: 'x' },
  { index: 9, question: 'Three', image: `['${one}', '${two}']`, answer: 'x' },
  { index: 10, question: 'Four', answer: 'x' }
]

t.test('a file reads the same however it was saved', async (t) => {
  const clean = tsv(rows)
  const expected = [
    { index: '7', text: 'Is it 5" wide,\nor 6?', options: ['None', 'é'], pictures: [one] },
    { index: '8', text: 'Two', options: [], pictures: [one] },
    { index: '9', text: 'Three', options: [], pictures: [one, two] },
    { index: '10', text: 'Four', options: [], pictures: [] }
  ]
  for (const [name, content] of Object.entries({
    clean,
    'byte-order mark': `\uFEFF${clean}`,
    CRLF: clean.replaceAll('\n', '\r\n'),
    'blank rows': `\n${clean.replace('\n9\t', '\n\t\t\n\n9\t')}\n \n`,
    'header case': clean.replace(/.*/, (header) => header.toUpperCase().replaceAll('\t', ' \t')),
    'a repeated header': clean.replace('\n9\t', `\n${clean.split('\n')[0]}\n9\t`),
    'a float for an index': clean.replace('\t8\t', '\t8.0\t'),
    'no last newline': clean.trimEnd()
  })) t.same(await read(content), expected, name)
})

t.test('a picture that spans several reads comes back whole', async (t) => {
  const large = (await picture('large', 1100)).toString('base64')
  const [first, second] = await read(tsv([large, two].map((image) => ({ question: 'é', answer: 1, image }))))
  t.ok(first.pictures[0] === large)
  t.same(second.pictures, [two])
})

t.test('any text survives quoting, long runs of letters included', async (t) => {
  const piece = fc.oneof(fc.string({ unit: 'grapheme' }), fc.constantFrom('"', '\t', '\n', 'ACGT'.repeat(100)))
  await t.resolves(fc.assert(fc.asyncProperty(fc.array(piece), async (pieces) => {
    const question = `<\n${pieces.join('')}>`
    return (await read(tsv([{ question, answer: 1, image: one }], '\r\n')))[0].text === question
  }), { seed: 1, numRuns: 40 }))
})

t.test('picture files are found where VLMEvalKit keeps them, and only pictures are read out', async (t) => {
  const withPath = (path) => read(tsv([{ question: 'q', answer: 1, image_path: path }]))
  t.same((await withPath('kept.png'))[0].pictures, [(await picture('kept')).toString('base64')])
  await t.rejects(withPath('secret.txt'), /secret.txt is not a JPEG/)
  await t.rejects(withPath('gone.png'), /line 2: cannot read the picture .*gone.png/)
})

t.test('a bad file names the line and the cause', async (t) => {
  const clean = tsv(rows)
  for (const [content, message] of [
    ['', /holds no questions/],
    [clean.replaceAll('\t', ';'), /line 1: .*no "question" column.*tabs/],
    [clean.replace('\n10\t', '\n8\t'), /line 6: the index 8 is already that of .*line 4/],
    [clean.replace('\t8\t', '\t99\t'), /line 2: the image "99" is neither/],
    [clean.replace('Four', '"Four'), /line 6: a quote opens a cell and is never closed/],
    [clean.replace('Four', 'Fo\tur'), /line 6: 7 cells under 6 columns/],
    [Buffer.from(clean, 'latin1'), /not UTF-8/]
  ] as const) await t.rejects(read(content), message)
})

t.test('quotes in a file that was written without quoting never join rows or shift cells', async (t) => {
  await t.rejects(read('question\tanswer\n"Stop\tA\nTwo\tB\nIs it 5"\tC\nFour\tD\n'), /line 2: a quote opens a cell, and one on line 4/)
  const cell = fc.constantFrom('plain', '"opens', 'closes"', '"both" ends', 'a 5" nail')
  const layout = fc.shuffledSubarray(['question', 'answer', 'hint', 'a'], { minLength: 4 })
  await t.resolves(fc.assert(fc.asyncProperty(layout, fc.array(fc.tuple(cell, cell, cell, cell), { minLength: 1, maxLength: 4 }),
    async (header, lines) => {
      const found = await read([header, ...lines].map((cells) => cells.join('\t')).join('\n')).catch((error) => error)
      if (found instanceof Error) return /line \d+: /.test(found.message)
      return JSON.stringify(found.map(({ text }) => text)) === JSON.stringify(lines.map((cells) => cells[header.indexOf('question')]))
    }), { seed: 1, numRuns: 300 }))
  const table = 'Sum the ages.\nAnn\t7\nBo\t9'
  t.match(await read(tsv([{ index: 0, question: table, A: 16, answer: 'A' }])), [{ text: table }], 'a quoted table is kept')
})

t.test('a file that changes under a run stops it', async (t) => {
  await t.rejects(QuestionFile.use(saved(tsv(rows)), [], (file) => {
    appendFileSync(`${dir}/set.tsv`, '\n')
    return file.dataUrls(file.questions[1])
  }), /changed while it was being read/)
})

t.test('JSON and JSON Lines give the same records', async (t) => {
  const record = fc.record({ text: fc.string({ unit: 'grapheme' }), list: fc.array(fc.integer()) },
    { noNullPrototype: true })
  await fc.assert(fc.asyncProperty(fc.array(record), async (records) => {
    const lines = records.map((value) => JSON.stringify(value)).join('\r\n\r\n')
    for (const content of [`\uFEFF${JSON.stringify(records, null, 1)}`, lines]) {
      if (JSON.stringify(await readJsonValues(saved(content, 'a.json'))) !== JSON.stringify(records)) return false
    }
    return true
  }), { seed: 1, numRuns: 30 })
  t.same(await readJsonValues(saved('{"id": 12345678901234567891}', 'a.json')), [{ id: '12345678901234567891' }])
  await t.rejects(readJsonValues(saved('[\n{"a": 1},\n{"a": \'x\'}]', 'a.json')), /line 3, near record 2/)
  await t.rejects(readJsonValues(saved('[{"a": 1},\n{"a": 2}', 'a.json')), /not valid JSON/)
  await t.rejects(readJsonValues(saved('{"a": 1}\n{"a": "cu', 'a.json')), /line 2, near record 2/)
})
