// Which frames the model sees and what it is told of their times, as Qwen3-VL's processor in transformers has it.
import type { VideoSettings } from '../../checkpoint/processor-config.ts'
import { roundHalfToEven } from '../sizing.ts'
import type { Picture } from '../types.ts'
import type { Timeline } from './probe.ts'

/** The processor takes a frame's time from its number and the average rate. Past this error we take the true times. */
const MOST_DRIFT_SECONDS = 0.5

export interface Sample {
  frame: number
  seconds: number
}

/** As NumPy's linspace computes them. */
function evenlySpaced (last: number, count: number): number[] {
  return Array.from({ length: count }, (_, index) => index === count - 1 ? last : index * (last / (count - 1)))
}

export function sampleFrames (timeline: Timeline, { fps, minFrames, maxFrames }: VideoSettings): Sample[] {
  const { ticks, secondsPerTick, statedFps } = timeline
  const countFor = (seconds: number): number => Math.min(Math.max(Math.trunc(seconds * fps), minFrames), maxFrames, ticks.length)
  const timeOf = (frame: number): number => ((ticks[frame] as number) - (ticks[0] as number)) * secondsPerTick
  const last = ticks.length - 1
  if (ticks.every((_, frame) => Math.abs(timeOf(frame) - frame / statedFps) <= MOST_DRIFT_SECONDS)) {
    const frames = evenlySpaced(last, countFor(ticks.length / statedFps)).map(roundHalfToEven)
    return frames.map(frame => ({ frame, seconds: frame / statedFps }))
  }
  // A screen recording may hold one frame for a minute. Take what is showing at even intervals.
  let frame = 0
  return evenlySpaced(timeOf(last), countFor(timeline.seconds)).map(seconds => {
    while (frame < last && timeOf(frame + 1) <= seconds) frame++
    return { frame, seconds }
  })
}

/** An odd one out is paired with itself. */
export function inPairs<T> (items: readonly T[]): Array<[T, T]> {
  return Array.from({ length: Math.ceil(items.length / 2) }, (_, pair) => [items[2 * pair] as T, items[2 * pair + 1] ?? items.at(-1) as T])
}

export function timeOfPair ([first, second]: [Sample, Sample]): Picture['time'] {
  const seconds = (first.seconds + second.seconds) / 2
  // Python rounds an exact half to even. Of the two that a double can hold, .25 and .75, toFixed differs on the first.
  return { seconds, text: `<${(seconds % 1 === 0.25 ? seconds - 0.05 : seconds).toFixed(1)} seconds>` }
}
