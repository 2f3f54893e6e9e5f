import { execFileSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join, resolve } from 'node:path'
import type { CheckReport, Dimensions } from './check.ts'
import type {
  DeviceInfo, EngineInfo, EngineOptions, EngineRequest, EngineStats, ModelSpec, Permit, RgbImage, StepResult
} from './types.ts'

export interface NativeOptions extends EngineOptions {
  device: NonNullable<EngineOptions['device']>
  threads: number
  hostBytes: number
}

export interface EventBatch {
  /** Three for each event: the request's id, the sample, and the token, which is -1 if the sample has been cancelled. */
  numbers: Float64Array
  /** By event, for those that have more than a token. */
  steps: Array<StepResult | undefined>
  more: boolean
  failure?: string
}

export interface NativeSession {
  load: (spec: ModelSpec, options: NativeOptions) => Promise<Omit<EngineInfo, 'threads'>>
  progress: () => { loadedBytes: number, totalBytes: number }
  /** The caller keeps the request's pixels alive until its last event, or until `close` resolves. */
  submit: (id: number, request: EngineRequest) => void
  permit: (id: number, sample: number, permit: Permit) => void
  cancel: (id: number, sample?: number) => void
  setPaused: (id: number, paused: boolean) => void
  /** A bounded batch. With `more`, call it again: `onEvents` will not say so. */
  takeEvents: () => EventBatch
  stats: () => EngineStats
  /** Whether waiting for events keeps the process running. */
  keepAlive: (keep: boolean) => void
  /** For a process that is exiting with `status`: stops the engine's thread, and blocks until it has. */
  halt: (status: number) => void
  close: () => Promise<void>
}

interface Addon {
  /** `onEvents` is called when `takeEvents` has something new. */
  Session: new (onEvents: () => void) => NativeSession
  /** The descriptor of a connection that waits on a non-blocking listener, or -1. */
  acceptPending: (listener: number) => number
  /** A second descriptor, which keeps the connection open, or -1. */
  duplicateSocket: (socket: number) => number
  /** Throws away up to 8 MiB that have arrived, and says how much. It is -1 once the other end has closed. */
  discardPending: (socket: number) => number
  check: (dimensions: Dimensions, options: NativeOptions) => Promise<CheckReport>
  probe: (options: NativeOptions) => Promise<DeviceInfo>
  resizeRows: (from: RgbImage, to: RgbImage, firstRow: number, endRow: number) => Promise<void>
}

const packageRoot = join(import.meta.dirname, '../..')
let loaded: Addon | undefined

function addonFile (): string {
  // Like NODE_PATH, SWIMBIRD_ADDON says where code is, so it applies to the library as well as the command.
  if (process.env.SWIMBIRD_ADDON !== undefined) return resolve(process.env.SWIMBIRD_ADDON)
  const installed = join(packageRoot, 'build/swimbird.node')
  if (existsSync(installed)) return installed
  // npm may have skipped the install script.
  const script = join(packageRoot, 'scripts/build-on-first-use.mjs')
  return execFileSync(process.execPath, [script], { encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] }).trimEnd()
}

export function addon (): Addon {
  try {
    loaded ??= createRequire(import.meta.url)(addonFile()) as Addon
    return loaded
  } catch (cause) {
    throw new Error(
      `The native engine did not load: ${(cause as Error).message.split('\n')[0]}\n` +
      `Build it with:\n  node "${join(packageRoot, 'scripts/build-native.mjs')}"`,
      { cause }
    )
  }
}
