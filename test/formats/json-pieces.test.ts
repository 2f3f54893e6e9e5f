import fc from 'fast-check'
import t from 'tap'
import { deferredBase64, deferredList, deferredNumbers, jsonPieces } from '../../src/formats/common/json-pieces.ts'

const text = (value: unknown) => [...jsonPieces(value)].join('')

t.test('the pieces are short, and join to what JSON.stringify gives', async t => {
  const long = fc.tuple(fc.constantFrom('a', '🐦', 'é"\n', 'a🐦', '\ud83d'), fc.integer({ min: 0, max: 70000 }))
    .map(([unit, count]) => unit.repeat(count))
  const { value } = fc.letrec(tie => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.jsonValue({ maxDepth: 1 }),
      long,
      fc.nat(9000).map(length => Array.from({ length }, (_, i) => i / 7)),
      fc.array(tie('value'), { maxLength: 4 }),
      fc.dictionary(fc.string(), fc.option(tie('value'), { nil: undefined }), { maxKeys: 4 })
    )
  }))
  let split = 0
  fc.assert(fc.property(value, original => {
    const pieces = [...jsonPieces(original)]
    if (pieces.length > 1) split++
    return pieces.join('') === JSON.stringify(original) && pieces.every(piece => piece.length < 200_000)
  }), { seed: 1, numRuns: 150 })
  t.ok(split > 30, 'and many values were split')
})

t.test('deferred values', async t => {
  for (const length of [0, 1, 4096, 4097, 24576, 50000]) {
    const numbers = Array.from({ length }, (_, i) => i % 251)
    const bytes = Buffer.from([7, ...numbers]).subarray(1)
    const late = number => (number > 200 ? String(number) : undefined)
    t.equal(
      text([deferredNumbers(numbers), { data: deferredBase64(bytes, 'x,') }, deferredList(numbers, 16, late)]),
      JSON.stringify([numbers, { data: `x,${bytes.toString('base64')}` }, numbers.map(late).filter(Boolean)]),
      `of ${length} items`
    )
  }
})
