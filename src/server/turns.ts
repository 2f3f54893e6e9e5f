// Work on large bodies, and on a crowd of small ones, is spread over turns of the event loop, so that streams and /health
// run in between.
import { FairSemaphore } from '../memory/fair-semaphore.ts'

/** Work on fewer bytes is too short to be worth a wait. */
const FREE_BYTES = 1 << 14
/** Sizes queue apart and are served in rotation, so that no body waits behind a crowd of far larger ones. */
const LANES = [1 << 16, 1 << 18, 1 << 20, Infinity].map(mostBytes => ({ mostBytes }))
const STARTS_PER_TURN = 12
const START_LANES = Array.from({ length: 33 }, () => ({}))

// There is one event loop, however many servers share it.
const loop = new FairSemaphore(1)
const starts = new FairSemaphore(STARTS_PER_TURN)

/** Resolves when a request may be checked, rendered and submitted. Each doubling of its rough `size` has a lane. */
export async function awaitStart (size: number): Promise<void> {
  setImmediate(await starts.claim(1, { owner: START_LANES[Math.clz32(size)] }))
}

/** Resolves when the caller may use the rest of this turn, for work on a text of `bytes`. */
export async function takeTurn (bytes: number, signal: AbortSignal): Promise<void> {
  if (bytes <= FREE_BYTES) return
  const release = await loop.claim(1, { owner: LANES.find(lane => bytes <= lane.mostBytes), signal })
  // An immediate that is set before the loop's check phase runs in the same turn, with no poll for I/O in between.
  setImmediate(() => setImmediate(release))
}
