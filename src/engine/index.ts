import { addon, type NativeOptions } from './addon.ts'
import { type CheckReport, type Dimensions, warmUp } from './check.ts'
import { availableMemory, usableCores } from './host.ts'
import { NativeEngine } from './native-engine.ts'
import type { Device, DeviceInfo, Engine, EngineOptions, ModelSpec } from './types.ts'

function withDefaults (options: EngineOptions): NativeOptions {
  return {
    ...options,
    device: options.device ?? 'auto',
    threads: options.threads ?? usableCores(),
    hostBytes: availableMemory()
  }
}

export async function loadEngine (spec: ModelSpec, options: EngineOptions = {}): Promise<Engine> {
  const engine = await NativeEngine.load(spec, withDefaults(options))
  if (engine.info.device !== 'cuda') return engine
  await warmUp(engine, spec).catch(async error => {
    await engine.close()
    throw error
  })
  engine.resetTotals()
  return engine
}

/** Runs the self-check alone, on any device. A wrong answer is a finding, not an error. */
export async function checkDevice (dimensions: Dimensions, options: EngineOptions = {}): Promise<CheckReport> {
  return addon().check(dimensions, withDefaults(options))
}

export async function probeDevice (device: Device | 'auto', options: EngineOptions = {}): Promise<DeviceInfo> {
  return addon().probe(withDefaults({ ...options, device, threads: 1 }))
}
