/** The file may be sound, but the host cannot read it now. A server answers 503. */
export class UnavailableError extends Error {
  override readonly name = 'UnavailableError'
  readonly code: string

  constructor (message: string, code: string) {
    super(message)
    this.code = code
  }
}
