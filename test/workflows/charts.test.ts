import fc from 'fast-check'
import t from 'tap'
import { latentLengthChart, shareChart, xyChart } from '../../src/workflows/report/charts.ts'

t.test('each reply is counted in the one bar that names its latent length', async (t) => {
  await t.resolves(async () => fc.assert(fc.property(fc.array(fc.oneof(fc.nat(3), fc.nat(500))), (some) => {
    const lengths = [...some, 0, 1]
    const bars = [...latentLengthChart('', lengths).text.matchAll(/<span>(\d+)(?:-(\d+))?<\/span>.*<span>(\d+)<\/span>/g)]
    return bars.reduce((total, bar) => total + Number(bar[3]), 0) === lengths.length &&
      bars.every(([, from, to = from, count]) => lengths.filter((length) => length >= +from && length <= +to).length === +count)
  }), { seed: 1 }))
})

t.test('labels are whole, and no two lines look alike', async (t) => {
  const label = `${'Perception/Remote Sensing/'.repeat(4)}count`
  t.match(shareChart('', [[label, [1]]]).text, `<span>${label}</span>`)
  const series = Array.from({ length: 40 }, (_, i) => ({ name: `${i}`, points: [[0, i]] as any }))
  t.equal(new Set(xyChart({ title: '', x: '', y: '' }, series).text.match(/stroke="[^"]+"/g)).size, 40)
})
