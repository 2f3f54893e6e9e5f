import { existsSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { Command, InvalidArgumentError, Option } from 'commander'
import { type Choice, type ContentPart, type GenerateOptions, REASONING_MODES } from '../chat/types.ts'
import { formatOf, isVideo } from '../media/signatures.ts'
import { addModelOptions, type ModelFlags, openModel, positiveInteger } from './model-options.ts'
import { TracePrinter } from './trace-printer.ts'

type AskFlags = ModelFlags &
  Pick<GenerateOptions, 'reasoningMode' | 'maxTokens' | 'temperature' | 'seed' | 'maxPixels' | 'fps'>

function decimal (text: string): number {
  if (text.trim() === '' || Number.isNaN(Number(text))) throw new InvalidArgumentError('Give a number.')
  return Number(text)
}

/** `maxPixels` goes on the part, where for a video too it means each frame. */
async function readMedia (file: string, { maxPixels }: AskFlags): Promise<ContentPart> {
  try {
    const data = await readFile(file)
    return { type: isVideo(formatOf(data)) ? 'video' : 'file', data, source: file, maxPixels }
  } catch (error) {
    throw new Error(`Cannot read the file "${file}": ${(error as Error).message}. The question goes last, in quotes`)
  }
}

function summary ({ reasoningMode, latentLength, tokenIds, finishReason }: Choice): string {
  const cut = finishReason === 'length' ? ', cut short by the token limit' : ''
  return `mode: ${reasoningMode}, latent length: ${latentLength}, tokens: ${tokenIds.length}${cut}`
}

async function ask (words: string[], flags: AskFlags): Promise<void> {
  const question = words.at(-1) as string
  if (/\.(jpe?g|png|webp|gif|tiff?|avif|hei[cf]|bmp|pdf|mp4|m4v|mov|webm)$/i.test(question) && existsSync(question)) {
    throw new Error('The question is missing. Put it after the files, in quotes')
  }
  const files = await Promise.all(words.slice(0, -1).map(file => readMedia(file, flags)))
  const model = await openModel(flags)
  try {
    const { reasoningMode, maxTokens, temperature, seed, fps } = flags
    const generation = await model.generate(
      { messages: [{ role: 'user', content: [...files, { type: 'text', text: question }] }] },
      { reasoningMode, maxTokens, temperature, seed, fps }
    )
    const printer = new TracePrinter(process.stdout)
    for await (const deltas of generation) deltas.forEach(delta => printer.print(delta))
    printer.end()
    for (const choice of (await generation.result()).choices) console.log(summary(choice))
  } finally {
    await model.close()
  }
}

export function askCommand (): Command {
  return addModelOptions(new Command('ask'))
    .description('ask one question, and print the trace as it arrives')
    .usage('[options] [FILE...] "question"')
    .argument('<inputs...>', 'pictures, PDFs or videos, then the question')
    .addOption(
      new Option('--reasoning-mode <mode>', 'how the model reasons').choices(['auto', ...REASONING_MODES])
    )
    .option('--max-tokens <n>', 'most steps in the reply (default: the rest of the context)', positiveInteger)
    .option('--temperature <t>', "0 is greedy (default: the checkpoint's)", decimal)
    .option('--seed <n>', 'makes sampling repeatable', decimal)
    .option('--max-pixels <n>', "shrink each picture, page or frame to this area (default: the checkpoint's)", positiveInteger)
    .option('--fps <n>', 'frames taken from each second of a video (default: 2)', decimal)
    .action(ask)
}
