/** A library that Emscripten built, through its C interface. */
export class CLibrary {
  readonly #module: Record<string, (...args: number[]) => number> & { HEAPU8: Uint8Array }
  /** Room for what a function gives through pointers. */
  readonly scratch: number

  private constructor (module: unknown) {
    this.#module = module as never
    this.scratch = this.allocate(256)
  }

  /** The library sees only Emscripten's empty file system in memory. */
  static async load (factory: (settings: object) => unknown): Promise<CLibrary> {
    return new CLibrary(await factory({ print () {}, printErr () {} }))
  }

  /** Any call may grow the heap, and so replace it. */
  get heap (): Buffer {
    return Buffer.from(this.#module.HEAPU8.buffer)
  }

  readonly call = (name: string, ...args: number[]): number => (this.#module[`_${name}`] as (...args: number[]) => number)(...args)

  allocate (bytes: number): number {
    const at = this.call('malloc', bytes)
    if (at === 0) throw new Error('out of memory')
    return at
  }

  copyIn (data: Uint8Array): number {
    const at = this.allocate(data.length)
    this.heap.set(data, at)
    return at
  }
}
