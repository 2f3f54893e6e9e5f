import { readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { InputError } from '../../input-error.ts'
import type { Client } from '../client.ts'
import { extensionOf, fileDataUrl, MEDIA_TYPES } from '../input/pictures.ts'
import { plainPrompt, QuestionFile } from '../input/question-file.ts'
import { systemTurns, userTurn, type Message } from '../wire.ts'
import { syntheticImage, syntheticText, wordsForTokens, type ImageFormat, type Size } from './synthetic.ts'

export interface WorkloadOptions {
  images: number
  imageSize: Size[]
  imageFormat: ImageFormat
  imageDir?: string
  dataset?: string
  repeat?: boolean
  prompt: string
  promptTokens?: number
  system?: string
  maxTokens: number
  ignoreEos?: boolean
  mode?: string
  extraBody?: object
  seed: number
}

/** Gives the encoded body of the request with this number. Numbers never repeat within a run. */
export type Workload = (serial: number) => Promise<Buffer>

const cycle = <T>(items: T[], position: number): T => items[position % items.length] as T

export async function withWorkload (
  client: Client, options: WorkloadOptions, work: (workload: Workload) => Promise<void>
): Promise<void> {
  const { dataset, maxTokens, ignoreEos, mode, extraBody, system, repeat } = options
  const fields = { max_tokens: maxTokens, ignore_eos: ignoreEos, reasoning_mode: mode, ...extraBody }
  const encoded = (turn: Turns): Workload => async (serial) => client.encode(
    [...systemTurns(system), await turn(repeat ? 0 : serial)],
    { stream_options: { include_usage: true }, ...fields, stream: true })
  if (dataset === undefined) return work(encoded(await composedTurns(client, options, fields)))
  return QuestionFile.use(dataset, [], (file) => work(encoded(async (serial) => {
    const question = cycle(file.questions, serial)
    return userTurn(plainPrompt(question), await file.dataUrls(question))
  })))
}

type Turns = (serial: number) => Promise<Message>

async function composedTurns (client: Client, options: WorkloadOptions, fields: object): Promise<Turns> {
  const { images, imageDir, imageSize, imageFormat, prompt, promptTokens, seed } = options
  const files = imageDir === undefined ? undefined : await picturesIn(imageDir)
  const words = promptTokens && await wordsForTokens(client, promptTokens, fields)
  const picture = (position: number): Promise<string> => files
    ? fileDataUrl(cycle(files, position))
    : syntheticImage(cycle(imageSize, position), imageFormat, `${seed}/${position}`)
  return async (serial) => userTurn(
    words ? syntheticText(words, `${seed}/${serial}`) : prompt,
    await Promise.all(Array.from({ length: images }, (_, i) => picture(serial * images + i))))
}

async function picturesIn (folder: string): Promise<string[]> {
  const isPicture = (name: string): unknown => !name.startsWith('.') && MEDIA_TYPES[extensionOf(name)]?.startsWith('image/')
  const names = (await readdir(folder)).filter(isPicture).sort()
  if (names.length === 0) throw new InputError(`${folder} holds no pictures`)
  return names.map((name) => join(folder, name))
}
