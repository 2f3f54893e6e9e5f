import { type Command, InvalidArgumentError, Option } from 'commander'
import type { LoadOptions } from '../chat/model.ts'
import type { Model } from '../chat/types.ts'
import { addWithVariable } from './flag-variables.ts'
import { hubSettingsFromEnvironment } from './hub-environment.ts'
import { TransferBars } from './transfer-bars.ts'

export const DEFAULT_MODEL = 'Accio-Lab/SwimBird-8B'

export interface ModelFlags extends Pick<LoadOptions,
  'device' | 'threads' | 'maxModelLen' | 'kvCacheTokens' | 'maxBatchTokens' | 'maxSequences' | 'quantization' |
  'packWeights' | 'speculation' | 'systemPromptFile'> {
  model: string
  cudaTuning?: string
}

export function positiveInteger (text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError('Give a whole number from 1 to 999999999.')
  return Number(text)
}

export function modelOption (): Option {
  return new Option('--model <source>', 'a checkpoint folder, a Hugging Face id, or "demo"')
    .env('SWIMBIRD_MODEL').default(DEFAULT_MODEL)
}

/** Adds --name and --no-name. With neither, the engine decides. */
function addSwitch (command: Command, name: string, whenOn: string, whenOff: string): void {
  addWithVariable(command, new Option(`--${name}`, whenOn))
  command.option(`--no-${name}`, whenOff)
}

export function addModelOptions (command: Command): Command {
  const count = (flag: string, description: string): Option =>
    new Option(`${flag} <n>`, description).argParser(positiveInteger)
  const options = [
    new Option('--device <device>', 'where the model runs').choices(['auto', 'cpu', 'cuda']).default('auto'),
    count('--threads', 'CPU threads (default: the cores that the process may use)'),
    count('--max-model-len', 'most tokens in a prompt and its reply (default: up to 32768, as memory allows)'),
    count('--kv-cache-tokens', 'size of the KV pool (default: from free memory)'),
    count('--max-batch-tokens', 'most rows in one step, and so the prefill chunk'),
    count('--max-sequences', 'most sequences that run at once'),
    new Option('--quantization <format>', 'quantise the weights while loading').choices(['int8', 'int4', 'fp8']),
    new Option('--cuda-tuning <list>', 'opt-in CUDA kernel variants, comma-separated; see docs/gpu.md'),
    new Option('--system-prompt-file <file>', 'the model\'s own system prompt, which comes before a caller\'s')
  ]
  command.addOption(modelOption())
  for (const option of options) addWithVariable(command, option)
  addSwitch(command, 'pack-weights', 'keep the weights in the lossless 12-bit format (default: on a CPU with AVX2)', 'keep the weights as plain bf16')
  addSwitch(
    command,
    'speculation',
    'draft tokens with a small copy of the weights; replies stay the same (default: on a CPU, if the copy fits)',
    'decode one token a step, and hold no such copy'
  )
  return command
}

/** Loads the model that the flags name, with progress on standard error. */
export async function openModel (flags: ModelFlags, more: LoadOptions = {}): Promise<Model> {
  const { loadModel } = await import('../chat/model.ts')
  const bars = new TransferBars()
  try {
    return await loadModel(flags.model, {
      ...more,
      device: flags.device,
      threads: flags.threads,
      maxModelLen: flags.maxModelLen,
      kvCacheTokens: flags.kvCacheTokens,
      maxBatchTokens: flags.maxBatchTokens,
      maxSequences: flags.maxSequences,
      quantization: flags.quantization,
      packWeights: flags.packWeights,
      speculation: flags.speculation,
      tuning: flags.cudaTuning,
      systemPromptFile: flags.systemPromptFile,
      hub: hubSettingsFromEnvironment(),
      onDownloadProgress: (file, bytes, totalBytes) => bars.update(file, bytes, totalBytes),
      onLoadProgress: (bytes, totalBytes) => bars.update('loading weights', bytes, totalBytes)
    })
  } finally {
    bars.stop()
  }
}
