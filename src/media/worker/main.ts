// A thread that keeps one file open, and calls its methods.
import { type MessagePort, parentPort } from 'node:worker_threads'
import { type Answer, type Call, Refusal } from './protocol.ts'

const OPENERS = {
  bmp: async (data: Uint8Array) => new (await import('./bmp.ts')).BmpFile(data),
  heic: async (data: Uint8Array) => new (await import('./heic.ts')).HeicFile(data),
  pdf: async (data: Uint8Array) => new (await import('./pdf.ts')).PdfFile(data)
}

let file: { close: () => void } | undefined
let fileBytes = 0
let heapLimit = 0
let heapFailure: Answer | undefined

interface Heap {
  buffer: ArrayBuffer
  grow: (pages: number) => number
}

// Emscripten has no setting for a heap's limit, but takes a refusal to grow as a failed malloc. A decoder may go on
// after that and leave things out, so the refusal is noted.
const { prototype } = (globalThis as unknown as { WebAssembly: { Memory: { prototype: Heap } } }).WebAssembly.Memory
const { grow } = prototype
const heaps = new Set<Heap>()
prototype.grow = function (this: Heap, pages) {
  heaps.add(this)
  const allowed = this.buffer.byteLength + pages * 2 ** 16 <= heapLimit
  try {
    if (allowed) return grow.call(this, pages)
  } catch {}
  heapFailure = { failure: allowed ? 'broke' : 'outgrew', message: 'out of memory' }
  throw new RangeError()
}

async function answer ({ format, data, method, argument, heapBytes }: Call): Promise<Answer> {
  heapLimit = heapBytes
  try {
    if (data !== undefined) {
      file?.close()
      file = undefined
      file = await OPENERS[format](data)
      fileBytes = data.length
    }
    const result: unknown = Reflect.apply(Reflect.get(file as object, method), file, [argument])
    return { result, heldBytes: [...heaps].reduce((sum, heap) => sum + heap.buffer.byteLength, fileBytes) }
  } catch (error) {
    return { failure: error instanceof Refusal ? 'refused' : 'broke', message: (error as Error).message ?? String(error) }
  }
}

const port = parentPort as MessagePort
port.on('message', async (call: Call) => {
  const reply = await answer(call)
  const moved = 'result' in reply && reply.result instanceof Uint8Array ? [reply.result.buffer as ArrayBuffer] : []
  port.postMessage(heapFailure ?? reply, moved)
})
