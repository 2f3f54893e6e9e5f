// Runs a request's generations and sends the reply, whole or streamed. Its format says what the reply looks like.
import { randomUUID } from 'node:crypto'
import type { FastifyReply } from 'fastify'
import { MAX_SAMPLES } from '../chat/options.ts'
import type { Choice, Completion, Delta, Generation, Model } from '../chat/types.ts'
import { usageOf } from '../formats/common/usage.ts'
import type { Job, ReplyContext, ReplyEncoder } from '../formats/types.ts'
import { errors } from './errors.ts'
import type { Metrics, Observer } from './metrics.ts'
import { EVENT_HEADERS, ReplyWriter, sendJson } from './reply-writer.ts'
import { fail } from './send-error.ts'

export interface Services {
  model: Model
  metrics: Metrics
  /** What replies call the model. */
  identity: Pick<ReplyContext, 'model' | 'fingerprint'>
}

export interface Delivery {
  stream: boolean
  encoder: (context: ReplyContext) => ReplyEncoder
}

function * events (encoder: ReplyEncoder, deltas: Delta[], firstIndex: number): Generator<string> {
  for (const delta of deltas) yield * encoder.step(delta, firstIndex + delta.index)
}

export async function generate (
  reply: FastifyReply, { model, metrics, identity }: Services, { inputs, options }: Job, delivery: Delivery
): Promise<void> {
  const { request } = reply
  const n = options.n ?? 1
  const choiceCount = Math.max(n, 1) * inputs.length
  if (choiceCount > MAX_SAMPLES) throw errors.tooManyChoices(choiceCount, MAX_SAMPLES)

  const generations = await Promise.all(inputs.map(input => model.generate(input, options)))
  const context = { id: randomUUID(), created: Math.floor(Date.now() / 1000), ...identity, prompts: generations }
  const encoder = delivery.encoder(context)

  async function run (read: (generation: Generation, observe: Observer, firstIndex: number) => Promise<Completion>): Promise<Choice[]> {
    const results = await Promise.all(generations.map((generation, i) => read(generation, metrics.follow(request, generation), i * n)))
    const choices = results.flatMap(result => result.choices)
    metrics.finish(request)
    request.exchange.usage = usageOf(context, choices)
    request.exchange.modes = [...new Set(choices.map(choice => choice.reasoningMode))]
    return choices
  }

  if (!delivery.stream) {
    const choices = await run((generation, observe) => generation.result(delta => {
      observe([delta])
      encoder.note?.(delta)
    }))
    return await sendJson(reply, encoder.whole(choices))
  }

  const writer = new ReplyWriter(reply, EVENT_HEADERS)
  try {
    const choices = await run(async (generation, observe, firstIndex) => {
      for await (const deltas of generation) {
        observe(deltas)
        // While the client is behind no more steps are taken, which pauses the generation.
        await writer.write(events(encoder, deltas, firstIndex))
      }
      return await generation.result()
    })
    await writer.end(encoder.end(choices))
  } catch (error) {
    if (!writer.started) throw error
    writer.abort(encoder.fail(fail(request, error)))
  }
}
