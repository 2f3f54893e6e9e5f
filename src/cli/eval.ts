import { InvalidArgumentError, Option, type Command } from 'commander'
import type { EvalOptions } from '../workflows/eval/run.ts'
import {
  endpointOf, judgeOf, listOf, REASONING_MODES, reportFailures, resumableCommand, temperature, wholeNumber,
  type EndpointFlags, type JudgeFlags
} from './workflow-options.ts'

type EvalFlags = EndpointFlags & JudgeFlags & Omit<EvalOptions, 'file' | 'endpoint'>

function mode (text: string): string {
  if (!REASONING_MODES.includes(text)) throw new InvalidArgumentError(`Expected any of ${REASONING_MODES.join(',')}.`)
  return text
}

const budget = (text: string): number | null => text === 'default' ? null : wholeNumber(0)(text)

export function evalCommand (): Command {
  return resumableCommand('eval', 'score a model on a benchmark in VLMEvalKit\'s TSV format')
    .argument('<file>', 'the TSV file')
    .option('--benchmark <name>', 'whose prompt and scoring rule to use (default: by the file\'s name)')
    .option('--instruction <text>', 'the text added to each question; empty, the question goes as it is')
    .option('--system <text>', 'a system message, in place of the model\'s own prompt')
    .addOption(new Option('--preset <name>', 'the authors\' pixel and token limits').choices(['paper']))
    .option('--temperature <t>', 'the sampling temperature (default: the server\'s)', temperature)
    .option('--mode <list>', `reasoning modes to sweep, from ${REASONING_MODES.join(',')}`, listOf(mode))
    .option('--latent-budget <list>', 'most steps in a span, to sweep, such as default,4,16', listOf(budget))
    .option('--limit <n>', 'ask only the first questions', wholeNumber(1))
    .action(evaluate)
}

async function evaluate (file: string, flags: EvalFlags): Promise<void> {
  const { runEval } = await import('../workflows/eval/run.ts')
  const { evalText } = await import('../workflows/eval/report.ts')
  const summary =
    await runEval({ ...flags, file, endpoint: endpointOf(flags), judge: judgeOf(flags), progress: process.stderr })
  console.log(`${evalText(summary)}\n${summary.files.join(', ')} are in ${summary.folder}`)
  if (summary.sweep.some(({ failed }) => failed > 0)) reportFailures()
}
