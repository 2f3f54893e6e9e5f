import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import type { Model } from '../chat/types.ts'
import { DEMO_ID } from '../checkpoint/resolve.ts'
import { KEY_HEADER, quote } from '../server/playground/assets/shell.js'
import { DEFAULT_MODEL } from './model-options.ts'

interface Sample { image?: string, question: string, answer: string, mode: string }

/** curl reads `;` and `,` in a file name as syntax unless the name is in double quotes. */
const curlFile = (path: string): string => /[;,"\\]/.test(path) ? `"${path.replace(/["\\]/g, '\\$&')}"` : path

export function curlCommand (url: string, question: string, imagePath: string | undefined, needsKey: boolean): string {
  return [
    `curl ${quote(`${url}/v1/chat/completions`)}`,
    needsKey && KEY_HEADER,
    imagePath !== undefined && `-F ${quote(`image=@${curlFile(imagePath)}`)}`,
    `--form-string ${quote(`prompt=${question}`)}`
  ].filter(Boolean).join(' \\\n    ')
}

async function demoNotice (folder: string, url: string, needsKey: boolean): Promise<string[]> {
  const samples: Sample[] = JSON.parse(await readFile(join(folder, 'samples.json'), 'utf8'))
  const { question, answer, image } = samples.find(({ mode }) => mode === 'vision') ?? samples[0] as Sample
  return [
    'This is the tiny demo model. It only knows its own puzzles, and anything else gets nonsense.',
    `For the real model, add: --model ${DEFAULT_MODEL}`,
    '',
    `Paste this to try a puzzle (the answer is ${answer}):`,
    '',
    `  ${curlCommand(url, question, image && join(folder, image), needsKey)}`
  ]
}

/** What a person at the terminal needs to know. The log has the same facts for machines. */
export async function banner (model: Model, servedName: string, url: string, needsKey: boolean): Promise<string> {
  const { device, name, maxModelLen, cudaUnavailable } = model.engine.info
  return [
    '',
    `Serving ${servedName} on ${device} (${name}), with a context of ${maxModelLen} tokens.`,
    ...(cudaUnavailable === undefined ? [] : [`CUDA is not in use: ${cudaUnavailable}`]),
    `  Playground: ${url}/`,
    `  OpenAI API: ${url}/v1`,
    '',
    ...(model.id === DEMO_ID ? [...await demoNotice(model.root, url, needsKey), ''] : [])
  ].join('\n')
}
