// What a format costs through HTTP, on a running server: node --import tsx bench/constrained.ts URL
import { z } from 'zod'

const STEPS = 24
const ROUNDS = 8
const [url = 'http://127.0.0.1:8000'] = process.argv.slice(2)

const Line = z.object({ description: z.string().max(200), quantity: z.int().positive(), price: z.number() })
const SCHEMAS = {
  person: z.object({ name: z.string(), age: z.int(), role: z.enum(['admin', 'user']) }),
  invoice: z.object({ number: z.string(), date: z.iso.date(), lines: z.array(Line), total: z.number().min(0), paid: z.boolean() }),
  account: z.object({ id: z.uuid(), email: z.email(), site: z.url(), seen: z.iso.datetime(), note: z.string().max(100) })
}
const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1] as number

/** Milliseconds to the first event, and between the later ones. */
async function timed (schema: object | undefined, steps: number): Promise<{ first: number, step: number }> {
  const format = schema && { type: 'json_schema', json_schema: { name: 'answer', schema } }
  const body = { messages: [{ role: 'user', content: 'Go.' }], stream: true, ignore_eos: true, max_tokens: steps, seed: 1, response_format: format }
  const began = performance.now()
  const response = await fetch(`${url}/v1/chat/completions`, { method: 'POST', body: JSON.stringify(body) })
  const first = performance.now() - began
  const text = await response.text()
  if (!response.ok) throw new Error(text)
  return { first, step: (performance.now() - began - first) / (steps - 1) }
}

const fresh = (type: z.ZodType): object => ({ ...z.toJSONSchema(type), title: `${Math.random()}` })
await timed(undefined, 2)
for (const [name, type] of Object.entries(SCHEMAS)) {
  const added = { new: [] as number[], repeated: [] as number[] }
  for (let round = 0; round < ROUNDS / 2; round++) {
    const schema = fresh(type)
    const free = await timed(undefined, 1)
    for (const times of Object.values(added)) times.push((await timed(schema, 1)).first - free.first)
  }
  console.log(`${name}: a new schema adds ${added.new.map(Math.round).join(', ')} ms, and a repeated one ${median(added.repeated).toFixed(0)}`)
}

const invoice = fresh(SCHEMAS.invoice)
const steps = { free: [] as number[], constrained: [] as number[] }
for (let round = 0; round < ROUNDS; round++) {
  steps.free.push((await timed(undefined, STEPS)).step)
  steps.constrained.push((await timed(invoice, STEPS)).step)
}
const ratio = median(steps.constrained.map((time, round) => time / (steps.free[round] as number)))
console.log(`a step: ${median(steps.free).toFixed(1)} ms free, ${median(steps.constrained).toFixed(1)} constrained, ratio ${ratio.toFixed(3)}`)
