import { answerOf, isAnswerAlone, sameAnswer, wasCutOff } from '../answers.ts'
import { fileDataUrl } from '../input/pictures.ts'
import type { Stored } from '../journal.ts'
import { matchOrJudge } from '../judge.ts'
import { requestSeed } from '../random.ts'
import type { Session } from '../session.ts'
import { systemTurns, userTurn, type Mode } from '../wire.ts'
import type { TrainingRecord } from './records.ts'

/** What shapes the model's answers. */
export interface Probe {
  instruction: string
  hintNote: string
  samples: number
  temperature: number
  maxTokens?: number
  extraBody?: object
  seed: number
}

export interface Decision {
  /** A mode if the record is kept, or else why it is not. */
  outcome: Mode | 'easy' | 'hint_hurts' | 'not_sampled' | 'cut_off' | 'failed'
  pass_base?: number
  pass_hint?: number
  error?: string
  /** It rests on answers that were stored before the server had a fingerprint. */
  unverified?: true
}

/** The paper's second stage. Each pass rate is the share of sampled answers that are right. */
export function labelOf (passBase: number, passHint: number, threshold: number): Decision['outcome'] {
  if (passHint < passBase) return 'hint_hurts'
  return passHint >= threshold ? 'vision' : 'interleaved'
}

/** Takes a record with thinking images through the first two stages. `serial` names it in the journal. */
export async function decide (
  session: Session, probe: Probe, threshold: number, record: TrainingRecord, serial: number
): Promise<Decision> {
  let unverified: true | undefined
  /** Undefined if a reply was cut off. Leaving it out would favour the short replies, and counting it wrong is a guess. */
  const passRate = async (stage: Stage): Promise<number | undefined> => {
    const key = `${stage}/${serial}`
    const stored = await session.journal.remember(
      key, () => sample(session, probe, record, stage, key), (stored) => stillHolds(stored, probe, record))
    if (stored.unverified) unverified = true
    if (stored.value.includes(null)) return undefined
    let right = 0
    for (const prediction of stored.value as string[]) {
      if (await matchOrJudge({ question: record.question, key: record.answer, prediction }, session.judge)) right++
    }
    return right / stored.value.length
  }
  const greedy = await passRate('greedy')
  if (greedy === 1) return { outcome: 'easy', unverified }
  const base = greedy === undefined ? undefined : await passRate('base')
  const hint = base === undefined ? undefined : await passRate('hint')
  if (base === undefined || hint === undefined) return { outcome: 'cut_off' }
  return { outcome: labelOf(base, hint, threshold), pass_base: base, pass_hint: hint, unverified }
}

type Stage = 'greedy' | 'base' | 'hint'
/** Null for a reply that was cut off. */
type Prediction = string | null

/**
 * A reply that ended by itself holds under any token limit, and one that was cut off only under its own.
 * Format 1 did not say which was which, so under a limit only its right answers hold.
 */
function stillHolds (stored: Stored<Prediction[]>, probe: Probe, { answer }: TrainingRecord): boolean {
  const { maxTokens, extraBody } = stored.settings as Partial<Probe>
  if (stored.format_version > 1) return !stored.value.includes(null) || maxTokens === probe.maxTokens
  const hadLimit = maxTokens !== undefined || Object.keys(extraBody ?? {}).some((name) => /^max_(completion_)?tokens$/.test(name))
  return stored.value.every((prediction) => (hadLimit ? sameAnswer : isAnswerAlone)(prediction ?? '', answer))
}

async function sample (
  { client }: Session, probe: Probe, record: TrainingRecord, stage: Stage, key: string
): Promise<Prediction[]> {
  // The question's pictures come first in every stage, so the server encodes them once.
  const paths = stage === 'hint' ? [...record.images, ...record.thinkingImages] : record.images
  const text = [stage === 'hint' && probe.hintNote, record.question, probe.instruction].filter(Boolean).join('\n')
  const messages = [...systemTurns(record.system), userTurn(text, await Promise.all(paths.map(fileDataUrl)))]
  const wanted = stage === 'greedy' ? 1 : probe.samples
  const predictions: Prediction[] = []
  // One request, unless the server returns fewer choices than `n`.
  while (predictions.length < wanted) {
    const { choices } = await client.complete(messages, {
      max_tokens: probe.maxTokens,
      temperature: stage === 'greedy' ? 0 : probe.temperature,
      seed: requestSeed(probe.seed, key, predictions.length),
      ...probe.extraBody,
      n: wanted - predictions.length
    })
    predictions.push(...choices.map((choice) => wasCutOff(choice.finish_reason) ? null : answerOf(choice)))
  }
  return predictions.slice(0, wanted)
}
