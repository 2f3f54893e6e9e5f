// What a device goes through before it serves: the self-check of native/check, and a warm-up.
import type { DeviceInfo, Engine, EngineRequest, ModelSpec, PromptImage } from './types.ts'

export type Dimensions = Pick<ModelSpec, 'decoder' | 'vision' | 'maxPositions'>

export interface Finding {
  operation: string
  /** The largest error, as a share of its tolerance. */
  worst: number
  /** Absent if it passed. */
  fault?: string
}

export interface CheckReport extends DeviceInfo {
  /** The versions of what lies between us and a GPU. */
  driver: string
  /** In the order run, so the first fault is the one to blame. An error of the device ends the list. */
  findings: Finding[]
}

/** A slow card leaves out the later rounds, whose cost is then small beside its steps. */
const WARM_UP_MS = 2000

function request (length: number, maxTokens: number, images: PromptImage[] = []): EngineRequest {
  return {
    prompt: new Int32Array(length),
    images,
    cacheScope: `warm-up ${length} ${maxTokens}`,
    sampling: {
      temperature: 0, topK: 0, topP: 1, minP: 0, presencePenalty: 0, frequencyPenalty: 0, repetitionPenalty: 1, logitBias: []
    },
    seed: 0n,
    samples: 1,
    maxTokens,
    minTokens: 0,
    ignoreEos: true,
    maxLatentTokens: 1,
    returnLatents: false,
    returnLatentMaps: false
  }
}

/** Throwaway requests, so that the first real ones find kernels loaded, cuBLASLt's choices made and graphs built. */
export async function warmUp (engine: Engine, { vision }: Dimensions): Promise<void> {
  const { maxModelLen, maxSequences, maxImageTokens } = engine.info
  // They end one a step, which leaves a graph for every number of rows.
  const batch = (count: number): EngineRequest[] =>
    Array.from({ length: Math.min(count, maxSequences) }, (_, index) => request(1, 3 + index))
  const picture = (across: number, down: number): EngineRequest[] => {
    const [width, height] = [2 * vision.patchSize * across, 2 * vision.patchSize * down]
    const image = { offset: 0, width, height, pixels: new Uint8Array(3 * width * height), digest: 'warm-up' }
    return across * down > maxImageTokens ? [] : [request(across * down + 1, 1, [image])]
  }
  const prompt = (length: number): EngineRequest[] => [request(length, 1)]
  const rounds = [batch(8), picture(8, 6), prompt(150), batch(32), picture(20, 15), prompt(1000), picture(60, 34)]

  const finished = (next: EngineRequest): Promise<void> => new Promise((resolve, reject) => {
    engine.submit(next, { onStep: (_, { finish }) => { if (finish) resolve() }, onError: reject })
  })
  const deadline = performance.now() + WARM_UP_MS
  for (const round of rounds) {
    if (performance.now() > deadline) return
    await Promise.all(round.filter(next => next.prompt.length + next.maxTokens <= maxModelLen).map(finished))
  }
}
