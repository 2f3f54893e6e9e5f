import { existsSync } from 'node:fs'
import { cpus, release, type } from 'node:os'
import { Command } from 'commander'
import { readCheckpoint } from '../checkpoint/checkpoint.ts'
import { resolveModel } from '../checkpoint/resolve.ts'
import type { CheckReport, Dimensions, Finding } from '../engine/check.ts'
import { checkDevice } from '../engine/index.ts'
import { VERSION } from '../server/version.ts'
import { addModelOptions, type ModelFlags } from './model-options.ts'

const SWIMBIRD_8B: Dimensions = {
  decoder: {
    layers: 36,
    width: 4096,
    mlpWidth: 12288,
    heads: 32,
    kvHeads: 8,
    headSize: 128,
    vocabulary: 151936,
    tied: false,
    normEpsilon: 1e-6,
    ropeTheta: 5e6,
    mropeSection: [24, 20, 20]
  },
  vision: {
    blocks: 27,
    width: 1152,
    mlpWidth: 4304,
    heads: 16,
    patchSize: 16,
    temporalPatchSize: 2,
    positionGridSide: 48,
    deepstackBlocks: [8, 16, 24],
    mean: [0.5, 0.5, 0.5],
    std: [0.5, 0.5, 0.5]
  },
  maxPositions: 262144
}

/** The check downloads nothing, so a model on the hub is taken to be the 8B. */
async function dimensionsOf (model: string): Promise<[name: string, dimensions: Dimensions]> {
  if (/^\w[^/]*\//.test(model) && !existsSync(model)) return ['SwimBird-8B', SWIMBIRD_8B]
  const { id, folder } = await resolveModel(model)
  return [id, (await readCheckpoint(folder)).spec]
}

function describeHost (report: CheckReport, { quantization, packWeights, cudaTuning }: ModelFlags): string[] {
  const options = [
    quantization && `--quantization ${quantization}`,
    packWeights !== undefined && (packWeights ? '--pack-weights' : '--no-pack-weights'),
    cudaTuning && `--cuda-tuning ${cudaTuning}`
  ]
  return [
    `swimbird ${VERSION}, Node ${process.versions.node}, ${type()} ${release()} ${process.arch}`,
    `processor: ${cpus()[0]?.model.trim() ?? 'unknown'}`,
    `device: ${report.device}, ${report.name}, ${(report.availableBytes / 1e9).toFixed(1)} GB available`,
    report.driver && `driver: ${report.driver}`,
    report.cudaUnavailable && `not CUDA, because: ${report.cudaUnavailable}`,
    `options: ${options.filter(Boolean).join(' ') || 'none'}`
  ].filter(line => line !== undefined && line !== '') as string[]
}

function describeFinding ({ operation, worst, fault }: Finding): string {
  if (fault !== undefined) return `FAILED  ${operation}: ${fault}`
  return `ok      ${operation} (${Math.round(100 * worst)}% of the tolerance)`
}

async function check (flags: ModelFlags): Promise<void> {
  const [name, dimensions] = await dimensionsOf(flags.model)
  const { device, threads, quantization, packWeights, cudaTuning: tuning } = flags
  const started = performance.now()
  const report = await checkDevice(dimensions, { device, threads, quantization, packWeights, tuning })
  const seconds = ((performance.now() - started) / 1000).toFixed(1)
  const failed = report.findings.filter(({ fault }) => fault !== undefined).length
  console.log([
    ...describeHost(report, flags),
    `dimensions: those of ${name}`,
    `reference: ${report.device === 'cpu' ? 'plain float64 arithmetic' : 'the CPU back end'}`,
    '',
    ...report.findings.map(describeFinding),
    '',
    failed === 0
      ? `All ${report.findings.length} checks passed in ${seconds} s.`
      : `${failed} of ${report.findings.length} checks failed. Do not serve from this device. Put all of this in a bug report.`
  ].join('\n'))
  if (failed > 0) process.exitCode = 1
}

const RELEVANT = ['model', 'device', 'threads', 'quantization', 'pack-weights', 'no-pack-weights', 'cuda-tuning']

export function checkCommand (): Command {
  const command = addModelOptions(new Command('check'))
    .description("test this host's back end against known answers, with no model or download")
    .action(check)
  // It takes all the model's options, so that those of a failed start can be pasted.
  for (const option of command.options) option.hideHelp(!RELEVANT.includes(option.name()))
  command.options.find(option => option.name() === 'model')!.description =
    "a checkpoint folder or \"demo\", whose dimensions replace the 8B model's"
  return command
}
