import { readFile } from 'node:fs/promises'
import { basename, join } from 'node:path'
import pMap from 'p-map'
import { answerOf, isAnswerAlone } from '../answers.ts'
import { RequestError, type Client } from '../client.ts'
import { itemFailure } from '../failure.ts'
import { digestOf } from '../input/digest.ts'
import { QuestionFile, type Question } from '../input/question-file.ts'
import type { Stored } from '../journal.ts'
import { jsonLines, pageName, prettyJson, publish } from '../output.ts'
import { withProgress, type Tick } from '../progress.ts'
import { requestSeed } from '../random.ts'
import { withSession, type Session, type SessionOptions } from '../session.ts'
import { systemTurns, userTurn, type Message } from '../wire.ts'
import { chooseBenchmark, promptFor, type Benchmark } from './benchmarks.ts'
import { keyOf } from './grading.ts'
import { evalPage } from './report.ts'
import { resultLine, summarise, type EvalSummary, type Outcome, type Reply } from './summary.ts'
import { variantFields, variantsOf, type Variant } from './variants.ts'

export interface EvalOptions extends SessionOptions {
  file: string
  benchmark?: string
  instruction?: string
  system?: string
  preset?: 'paper'
  maxTokens?: number
  temperature?: number
  extraBody?: object
  mode?: string[]
  latentBudget?: Array<number | null>
  limit?: number
}

const PRESETS = {
  paper: { max_tokens: 8192, mm_processor_kwargs: { min_pixels: 1_003_520, max_pixels: 12_845_056 } }
}

const SUMMARY_FILE = 'summary.json'
const SUBSET_FOLDER = 'subset'

export interface EvalResult extends EvalSummary { folder: string, files: string[] }

export function runEval (options: EvalOptions): Promise<EvalResult> {
  const { file: path, instruction, system, seed, out } = options
  options.progress?.write(`Reading ${path}\n`)
  return QuestionFile.use(path, ['answer'], (file) => {
    const { benchmark, paper } = chooseBenchmark(path, file.questions, options.benchmark)
    const questions = file.questions.slice(0, options.limit)
    const variants = variantsOf(options.mode ?? ['auto'], options.latentBudget ?? [null])
    const fields = requestFields(options)
    const prompts = digestOf(file.questions.map((question) => digestOf(promptFor(question, benchmark, instruction))))
    const settings = { input: file.digest, instruction, prompts, system, request: fields, seed }

    return withSession(options, settings, async (session) => {
      const exam = { ...session, file, benchmark, variants, fields, options }
      const outcomes = await withProgress(options.progress, 'Asking', questions.length * variants.length, (tick) =>
        pMap(questions, (question) => askEveryWay(exam, question, tick), { concurrency: options.concurrency }))
      const summary = summarise(outcomes.flat(), benchmark, {
        file: basename(path),
        server: session.client.server,
        judge: session.judgeServer ?? null,
        paper_accuracy: questions.length === file.questions.length ? paper ?? null : null,
        settings: { ...settings, preset: options.preset, limit: options.limit }
      })
      const folder = await coversLess(summary, out) ? join(out, SUBSET_FOLDER) : out
      const files = {
        'results.jsonl': jsonLines(outcomes.flat().map(resultLine)),
        [SUMMARY_FILE]: prettyJson(summary),
        [await pageName(folder, 'eval')]: evalPage(summary, outcomes.flat())
      }
      await publish(folder, files, options.progress)
      return { ...summary, folder, files: Object.keys(files) }
    })
  })
}

/** Whether this run asked only a part of what the results in `out` cover. Those then stay where they are. */
async function coversLess ({ questions, sweep }: EvalSummary, out: string): Promise<boolean> {
  const earlier = await readFile(join(out, SUMMARY_FILE), 'utf8').then(JSON.parse).catch(() => {}) as EvalSummary | null
  if (!Array.isArray(earlier?.sweep)) return false
  const isPart = questions <= earlier.questions && sweep.every(({ name }) => earlier.sweep.some((row) => row.name === name))
  return isPart && questions * sweep.length < earlier.questions * earlier.sweep.length
}

function requestFields ({ preset, maxTokens, temperature, extraBody }: EvalOptions): object {
  const limits = preset && PRESETS[preset]
  return { ...limits, max_tokens: maxTokens ?? limits?.max_tokens, temperature, ...extraBody }
}

interface Exam extends Session {
  file: QuestionFile
  benchmark: Benchmark
  variants: Variant[]
  fields: object
  options: EvalOptions
}

/** A question's variants go one after another, so that the later ones find its prompt in the server's cache. */
async function askEveryWay (exam: Exam, question: Question, tick: Tick): Promise<Outcome[]> {
  const { client, journal, judge, file, benchmark, options } = exam
  const fields = { seed: requestSeed(options.seed, question.index), ...exam.fields }
  const outcomes: Outcome[] = []
  let messages: Message[] | undefined
  for (const variant of exam.variants) {
    const outcome: Outcome = { question, variant, correct: false }
    try {
      const { value, unverified } = await journal.remember(`reply/${variant.name}/${question.index}`, async () => {
        const prompt = promptFor(question, benchmark, options.instruction)
        messages ??= [...systemTurns(options.system), userTurn(prompt, await file.dataUrls(question))]
        return ask(client, messages, fields, variant)
      }, (stored) => stillHolds(stored, question))
      outcome.reply = value
      outcome.unverified = unverified || undefined
      outcome.correct = await benchmark.grade(question, value.prediction, judge)
    } catch (error) {
      outcome.error = itemFailure(error)
    }
    outcomes.push(outcome)
    tick(outcome.error !== undefined)
  }
  return outcomes
}

/** Of format 1's replies, those with no `reasoning` field came from a server that left the tags in. */
function stillHolds ({ format_version: version, value: { prediction, reasoning } }: Stored<Reply>, question: Question): boolean {
  if (version > 1) return true
  return reasoning === null ? !prediction.includes('</think>') : isAnswerAlone(prediction, keyOf(question))
}

async function ask (client: Client, messages: Message[], fields: object, variant: Variant): Promise<Reply> {
  const forced = variantFields(variant)
  const { choices: [choice], usage } = await client.complete(messages, { ...fields, ...forced })
  if (choice.reasoning_mode === undefined && Object.keys(forced).length > 0) {
    throw new RequestError('The server reports no reasoning mode, so it has ignored the forced mode or latent budget')
  }
  return {
    prediction: answerOf(choice),
    reasoning: choice.message?.reasoning_content ?? choice.message?.reasoning ?? null,
    reasoning_mode: choice.reasoning_mode ?? 'text',
    latent_length: choice.latent_length ?? 0,
    finish_reason: choice.finish_reason ?? null,
    prompt_tokens: usage?.prompt_tokens ?? null,
    completion_tokens: usage?.completion_tokens ?? null
  }
}
