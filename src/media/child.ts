// Programs that decode for us. Unlike a thread, one can be stopped at once, and its memory goes with it.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { getPriority, setPriority } from 'node:os'
import type { Readable } from 'node:stream'
import { outOfMemory, saysOutOfMemory } from './errors.ts'

const KEPT_MESSAGE_LENGTH = 4096
/** They parse strangers' files, so they get none of our secrets. */
const PASSED_VARIABLES = ['PATH', 'LD_LIBRARY_PATH', 'SWIMBIRD_ADDON', 'VIPS_CONCURRENCY']

export interface Program {
  command: string
  args: string[]
  /** Its standard input: bytes, or a file's descriptor. */
  input: Uint8Array | number
  /** What it reads, for errors. */
  source: string
  seconds: number
  signal: AbortSignal | undefined
}

export class TimeLimitError extends Error {}

/** Its message is what the program wrote to standard error. */
export class ProgramError extends Error {}

/** On a busy host, the event loop and the engine come first. */
function giveWay (pid: number): void {
  try {
    setPriority(pid, Math.min(19, getPriority() + 6))
  } catch {
    // It has ended already, or the sandbox forbids it.
  }
}

/** Returns what `read` made of the program's output, and the program's complaints. The program has ended by then. */
export async function runProgram<T> (
  { command, args, input, source, seconds, signal }: Program,
  read: (output: Readable) => Promise<T>
): Promise<{ result: T, messages: string }> {
  signal?.throwIfAborted()
  const child = spawn(command, args, {
    stdio: [typeof input === 'number' ? input : 'pipe', 'pipe', 'pipe'],
    env: Object.fromEntries(PASSED_VARIABLES.map(name => [name, process.env[name]]))
  })
  await once(child, 'spawn')
  giveWay(child.pid as number)
  const closed = once(child, 'close')
  let [messages, stoppedBy] = ['', undefined as unknown]
  const stop = (reason: unknown): void => {
    stoppedBy ??= reason
    child.kill('SIGKILL')
    child.stdout?.destroy()
  }
  const leave = (): void => stop(signal?.reason)
  const timer = setTimeout(() => stop(new TimeLimitError()), seconds * 1000)
  signal?.addEventListener('abort', leave)
  if (signal?.aborted === true) leave()
  child.stderr?.setEncoding('utf8').on('data', (text: string) => {
    if (messages.length < KEPT_MESSAGE_LENGTH) messages += text
  })
  child.stdin?.on('error', () => {}).end(input)
  const result = await read(child.stdout as Readable).catch(stop)
  await closed
  clearTimeout(timer)
  signal?.removeEventListener('abort', leave)
  if (stoppedBy !== undefined) throw stoppedBy
  if (child.exitCode === 0) return { result: result as T, messages }
  // Nothing but the kernel, short of memory, sends that signal.
  if (child.signalCode === 'SIGKILL' || saysOutOfMemory(messages)) throw outOfMemory({ source })
  throw new ProgramError(messages || `the decoder ended with ${child.signalCode ?? child.exitCode}`)
}

/** Whether the output was exactly as long as `into`. */
export async function readWhole (output: Readable, into: Uint8Array): Promise<boolean> {
  let length = 0
  for await (const chunk of output as AsyncIterable<Uint8Array>) {
    if (length + chunk.length <= into.length) into.set(chunk, length)
    length += chunk.length
  }
  return length === into.length
}

/** Cuts a stream into records of one size. Each is read into the buffer that `next` gives. */
export async function * records (output: Readable, next: () => Uint8Array): AsyncGenerator<Uint8Array> {
  let [record, filled] = [undefined as Uint8Array | undefined, 0]
  for await (let chunk of output as AsyncIterable<Uint8Array>) {
    while (chunk.length > 0) {
      record ??= next()
      const piece = chunk.subarray(0, record.length - filled)
      record.set(piece, filled)
      filled += piece.length
      chunk = chunk.subarray(piece.length)
      if (filled < record.length) continue
      yield record
      ;[record, filled] = [undefined, 0]
    }
  }
}
