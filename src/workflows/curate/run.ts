import { access, mkdir, realpath } from 'node:fs/promises'
import { join } from 'node:path'
import pMap from 'p-map'
import { InputError } from '../../input-error.ts'
import { itemFailure } from '../failure.ts'
import { digestOf, digestOfPictures } from '../input/digest.ts'
import { JOURNAL_FILE } from '../journal.ts'
import { jsonLines, publish } from '../output.ts'
import { withProgress } from '../progress.ts'
import { seededFraction } from '../random.ts'
import { withSession, type Session, type SessionOptions } from '../session.ts'
import { MODES, type Mode } from '../wire.ts'
import { decide, type Decision, type Probe } from './label.ts'
import { listFiles, readRecords, rewrite, type TrainingRecord } from './records.ts'

export interface CurateOptions extends SessionOptions, Probe {
  inputs: string[]
  threshold: number
  textCount?: number
}

export interface Decided extends Decision { record: TrainingRecord }
export interface Curated { decided: Decided[], model: string, judge?: string, path: string }

const RECORDS_FILE = 'records.json'
const DECISIONS_FILE = 'decisions.jsonl'

export async function runCurate (options: CurateOptions): Promise<Curated> {
  const { instruction, hintNote, samples, temperature, maxTokens, extraBody, seed } = options
  const records = await readInputs(options)
  const candidates = records.filter(({ thinkingImages }) => thinkingImages.length > 0)
  const textOnly = await sampleTextOnly(records.filter(({ thinkingImages }) => thinkingImages.length === 0), options)
  const probe = { instruction, hintNote, samples, temperature, maxTokens, extraBody, seed }

  return withSession(options, { input: await digestOfCandidates(candidates), ...probe }, async (session) => {
    const labelled = await withProgress(options.progress, 'Labelling', candidates.length, (tick) =>
      pMap(candidates, async (record, serial): Promise<Decided> => {
        const decision = await decide(session, probe, options.threshold, record, serial)
          .catch((error): Decision => ({ outcome: 'failed', error: itemFailure(error) }))
        tick(decision.outcome === 'failed' || decision.outcome === 'cut_off')
        return { record, ...decision }
      }, { concurrency: options.concurrency }))
    const decided = [...labelled, ...textOnly]
    await writeOutputs(decided, session, options)
    const path = join(options.out, RECORDS_FILE)
    return { decided, path, model: session.client.server.model, judge: session.judgeServer?.model }
  }, ['maxTokens'])
}

async function readInputs ({ inputs, out, progress }: CurateOptions): Promise<TrainingRecord[]> {
  const files = await listFiles(inputs)
  await mkdir(out, { recursive: true })
  const folder = await realpath(out)
  const written = [folder, ...[RECORDS_FILE, DECISIONS_FILE, JOURNAL_FILE].map((name) => join(folder, name))]
  for (const path of [...inputs, ...files]) {
    if (written.includes(await realpath(path))) {
      throw new InputError(`The output would go over ${path}. Choose another --out`)
    }
  }
  return (await pMap(files, (file) => {
    progress?.write(`Reading ${file}\n`)
    return readRecords(file)
  }, { concurrency: 1 })).flat()
}

/** Covers only what the model is shown, so text-only files can be added to a finished run at no cost. */
async function digestOfCandidates (candidates: TrainingRecord[]): Promise<string> {
  const pictures = candidates.flatMap(({ images, thinkingImages, place }) =>
    [...images, ...thinkingImages].map((path) => ({ path, place })))
  const texts = candidates.map(({ system, question, images, thinkingImages }) =>
    digestOf([system, question, images.length, thinkingImages.length]))
  return digestOf([texts, await digestOfPictures(pictures)])
}

/** The paper's third stage. */
async function sampleTextOnly (records: TrainingRecord[], { textCount, seed }: CurateOptions): Promise<Decided[]> {
  const chosen = new Set(shuffled(records, seed).slice(0, textCount))
  for (const { images, place } of chosen) {
    for (const path of images) {
      await access(path).catch(() => { throw new InputError(`${place}: cannot read the picture ${path}`) })
    }
  }
  return records.map((record) => ({ record, outcome: chosen.has(record) ? 'text' : 'not_sampled' }))
}

function shuffled<T> (items: T[], seed: number): T[] {
  return items.map((item, i) => ({ item, rank: seededFraction('shuffle', seed, i) }))
    .sort((a, b) => a.rank - b.rank).map(({ item }) => item)
}

async function writeOutputs (decided: Decided[], session: Session, options: CurateOptions): Promise<void> {
  const { out, seed, progress } = options
  const folder = await realpath(out)
  const labellers = { model_labelled_by: session.client.server.model, judged_by: session.judgeServer?.model }
  const origin = ({ source, position }: TrainingRecord): object => ({ source, record: position })
  const kept = shuffled(decided.filter(({ outcome }) => MODES.includes(outcome as Mode)), seed)
  const records = kept.map(({ record, outcome, ...rates }) => ({
    ...rewrite(record, outcome as Mode, folder),
    curation: { mode: outcome, ...origin(record), ...rates, ...outcome !== 'text' && labellers }
  }))
  const decisions = decided.map(({ record, ...decision }) => ({ ...origin(record), ...decision }))
  await publish(out, { [RECORDS_FILE]: jsonList(records), [DECISIONS_FILE]: jsonLines(decisions) }, progress)
}

function * jsonList (values: unknown[]): Generator<string> {
  yield '['
  for (const [i, value] of values.entries()) yield `${i > 0 ? ',' : ''}\n${JSON.stringify(value)}`
  yield '\n]\n'
}
