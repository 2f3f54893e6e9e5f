// The harness's parts, most telling first. Each stands alone, and is planned to fit in one run of 540 seconds.
import { againstTransformers, conformance, fp8Inputs, graphAgainstEager, operations, sanitized, selfCheck, videoConformance } from './checks.mjs'
import { EVERYTHING, OVERALL, STEPS, timeKernels, timeServer, timeTransformers } from '../../bench/gpu/timings.mjs'

/**
 * A part lists the programs that it `builds`, and its stages. A stage's steps are `[name, work]`, and share the GPU
 * if it is `together`. `seconds` bounds each of them, so that one that hangs does not cost the rest.
 */
export function parts ({ capability, rehearse }) {
  const [hopper, canOverlap, hasFp8] = [capability === '9.0', Number(capability) >= 9, Number(capability) >= 8.9]
  const when = (holds, ...entries) => holds ? entries : []
  const tuned = (...items) => ['--cuda-tuning', items.join(',')]
  const best = [...when(canOverlap, 'overlap'), ...when(hopper, 'wgmma'), 'fuse-norms']
  const packed = ['--pack-weights', ...tuned(...best)]
  const int4 = ['--quantization', 'int4', ...tuned(...best)]
  const fp8 = ['--quantization', 'fp8', ...tuned(...best)]
  const fp8WithInputs = ['--quantization', 'fp8', ...tuned(...best, 'fp8-inputs')]
  const targets = ['cuda', 'packed', 'fused', ...when(hopper, 'wgmma'), ...when(hasFp8, 'fp8_inputs')]
  const together = (seconds, ...steps) => ({ together: true, seconds, steps })
  const inTurn = (seconds, ...steps) => ({ together: false, seconds, steps })

  return {
    first: {
      builds: ['addon', 'model'],
      stages: [
        inTurn(60, selfCheck([])),
        together(90, conformance([]), conformance(tuned(...best)), selfCheck(tuned(...best))),
        inTurn(120,
          timeServer([], EVERYTHING),
          timeServer(tuned(...best), EVERYTHING),
          // Overlap changes no arithmetic, so any drift is a race.
          ...when(canOverlap, timeServer(tuned('overlap'), STEPS, 0)),
          timeTransformers)
      ]
    },
    correct: {
      builds: ['addon', 'suite', 'model'],
      stages: [
        together(60, ...[packed, fp8, ...when(hasFp8, fp8WithInputs), int4].map(selfCheck)),
        together(300,
          againstTransformers,
          // The emulator has no timing for overlap to change.
          ...[...targets, ...when(canOverlap && !rehearse, 'overlap')].map(operations),
          ...[['--max-batch-tokens', '37'], ['--pack-weights'], ['--speculation']].map(conformance),
          videoConformance,
          graphAgainstEager,
          ...when(hasFp8, fp8Inputs))
      ]
    },
    formats: {
      builds: ['addon', 'model'],
      stages: [inTurn(90,
        timeServer([], STEPS),
        timeServer(packed, OVERALL),
        timeServer(fp8, OVERALL, Infinity),
        ...when(hasFp8, timeServer(fp8WithInputs, OVERALL, Infinity)),
        timeServer(int4, OVERALL, Infinity))]
    },
    variants: {
      builds: ['addon', 'timer', 'model'],
      stages: [inTurn(90,
        timeServer([], STEPS),
        timeServer(tuned('fuse-norms'), STEPS),
        timeServer(tuned('eager'), STEPS, 0),
        timeKernels('bf16'),
        ...['bf16', 'packed', 'fp8', 'int4'].map(format => timeKernels(format, ...best)),
        ...when(hasFp8, timeKernels('fp8', ...best, 'fp8-inputs')),
        timeKernels('bf16', 'small-rows=0'))]
    },
    sanitizers: {
      builds: ['suite'],
      stages: [together(400, ...targets.flatMap(target => ['memcheck', 'racecheck'].map(tool => sanitized(tool, target))))]
    }
  }
}
