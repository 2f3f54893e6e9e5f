import type { Command } from 'commander'
import type { CurateOptions } from '../workflows/curate/run.ts'
import {
  endpointOf, judgeOf, numberWhere, reportFailures, resumableCommand, temperature, wholeNumber,
  type EndpointFlags, type JudgeFlags
} from './workflow-options.ts'

type CurateFlags = EndpointFlags & JudgeFlags & Omit<CurateOptions, 'inputs' | 'endpoint'>

const INSTRUCTION = 'Put your final answer, and nothing else, between <answer> and </answer>.'
const HINT_NOTE = 'The later pictures were drawn while solving this question. Use them as hints.'

export function curateCommand (): Command {
  return resumableCommand('curate', 'label training records with reasoning modes, by how a base model does on them')
    .argument('<records...>', 'JSON or JSON Lines files, or folders; records with no thinking image are text-only')
    .option('--samples <n>', 'answers drawn without, and again with, the thinking images', wholeNumber(1, 128), 8)
    .option('--temperature <t>', 'their sampling temperature', temperature, 0.7)
    .option('--threshold <share>', 'the pass rate with hints from which a record is vision-only',
      numberWhere((value) => value >= 0 && value <= 1, 'a number from 0 to 1'), 0.75)
    .option('--text-count <n>', 'how many text-only records to mix in (default: all)', wholeNumber(0))
    .option('--instruction <text>', 'the text added to each question; may be empty', INSTRUCTION)
    .option('--hint-note <text>', 'the text that introduces the thinking images; may be empty', HINT_NOTE)
    .action(curate)
}

async function curate (inputs: string[], flags: CurateFlags): Promise<void> {
  const { runCurate } = await import('../workflows/curate/run.ts')
  const { curateText } = await import('../workflows/curate/report.ts')
  const curated =
    await runCurate({ ...flags, inputs, endpoint: endpointOf(flags), judge: judgeOf(flags), progress: process.stderr })
  console.log(curateText(curated))
  if (curated.decided.some(({ outcome }) => outcome === 'failed')) reportFailures()
  if (curated.decided.some(({ outcome }) => outcome === 'cut_off')) {
    console.error('Some records have no label, as a reply was cut off. ' +
      'Run again with a higher --max-tokens: only those are asked again.')
    process.exitCode = 1
  }
}
