// A server whose model says what a test tells it to, so that any order of blocks and any failure can be tried.
import { setImmediate } from 'node:timers/promises'
import type { BlockEvent, Choice, Delta, GenerateOptions, Input } from '../../src/chat/types.ts'
import { loadTestModel, serveModel } from '../helpers/server.ts'

export const PROMPT_TOKENS = 7
export const CACHED_TOKENS = 4

export interface Script {
  /** The blocks of each step. */
  steps: BlockEvent[][]
  finish?: Partial<Choice>
  /** Thrown in place of the last step. */
  failure?: Error
}

const joined = (blocks: BlockEvent[], type: string, index?: number) =>
  blocks.map(block => (block.type === type && block.index === index ? block.text : '')).join('')

function logprobOf (step: number, count: number) {
  const token = (rank: number) => ({ token: `t${step}.${rank}`, bytes: Buffer.from('t'), logprob: -rank })
  return { ...token(0), top: Array.from({ length: count }, (_, rank) => token(rank)) }
}

export function choiceOf ({ steps, finish }: Script, topLogprobs?: number): Choice {
  const blocks = steps.flat()
  const calls = blocks.filter(block => block.type === 'call')
    .map(({ index, id, name }) => ({ id, name, arguments: joined(blocks, 'arguments', index) }))
  return {
    index: 0,
    finishReason: calls.length > 0 ? 'tool_calls' : 'stop',
    content: joined(blocks, 'content'),
    reasoning: joined(blocks, 'reasoning'),
    toolCalls: calls.length > 0 ? calls : undefined,
    reasoningMode: 'vision',
    latentLength: 2,
    trace: [{ type: 'latent', length: 2, stoppedBy: 'model' }, { type: 'answer', text: 'x', tagged: true }],
    tokenIds: steps.map((_, step) => step),
    reasoningTokens: 1,
    logprobTable: topLogprobs === undefined
      ? undefined
      : { * [Symbol.iterator] () { for (const step of steps.keys()) yield logprobOf(step, topLogprobs) } },
    ...finish
  }
}

export async function scriptedServer (settings = {}) {
  const real = await loadTestModel()
  const state = {
    script: { steps: [[{ type: 'content', text: 'Hi' }]] } as Script,
    /** What the model was last asked. */
    asked: undefined as { input: Input, options: GenerateOptions },
    stepsTaken: 0
  }
  const prompt = { tokenIds: new Int32Array(PROMPT_TOKENS), imageTokens: 0 }

  async function generate (input: Input, options: GenerateOptions) {
    const { script } = Object.assign(state, { asked: { input, options }, stepsTaken: 0 })
    const { topLogprobs } = options
    const choice = choiceOf(script, topLogprobs)
    return {
      prompt,
      cachedTokens: CACHED_TOKENS,
      async result (watch?: (delta: Delta) => void) {
        if (watch) for await (const [delta] of this) watch(delta)
        return { choices: [choice], cachedTokens: CACHED_TOKENS }
      },
      async * [Symbol.asyncIterator] (): AsyncGenerator<Delta[]> {
        for (const [step, blocks] of script.steps.entries()) {
          const isLast = step === script.steps.length - 1
          if (step % 64 === 1) await setImmediate()
          if (isLast && script.failure) throw script.failure
          state.stepsTaken++
          yield [{
            index: 0,
            tokenId: step,
            content: joined(blocks, 'content'),
            reasoning: joined(blocks, 'reasoning'),
            blocks,
            logprob: topLogprobs === undefined ? undefined : logprobOf(step, topLogprobs),
            finished: isLast ? choice : undefined
          }]
        }
      }
    }
  }

  const { id, root, fingerprint, engine } = real
  const server = await serveModel({ id, root, fingerprint, engine, generate } as never, { logLevel: 'silent', ...settings })
  return Object.assign(state, { url: server.url, close: () => server.close().then(() => real.close()) })
}

/** The data of a stream's events. An event's name must be its type. */
export function eventsOf (text: string) {
  return text.split('\n\n').filter(event => event && event !== 'data: [DONE]').map(event => {
    const [, name, json] = /^(?:event: (\S*)\n)?data: ([^\n]*)$/.exec(event)
    const data = JSON.parse(json)
    if (name !== data.type) throw new Error(`The event ${name} has the type ${data.type}`)
    return data
  })
}
