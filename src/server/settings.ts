export const MIB = 1 << 20
/** The longest that a whole upload may take. */
export const UPLOAD_MILLISECONDS = 600_000

export interface Limits {
  /** Requests that wait for their first step. */
  maxQueue: number
  /** One request's body and fetched images together. */
  maxBodyBytes: number
  /** The part of a body that is not images, which must be parsed in one go. */
  maxTextBytes: number
  maxImages: number
  maxImageRedirects: number
  imageTimeoutSeconds: number
  /** How long an upload or a download may make no progress. */
  clientTimeoutSeconds: number
}

export interface ServerSettings extends Limits {
  /** The memory budget: all that open requests make the process hold. Defaults by device. */
  maxQueueBytes?: number
  /** The names that requests may give, of which clients see the first. With none, any name is served. */
  servedNames: readonly string[]
  /** Values, under the chat route's field names, for what a request leaves out. */
  defaultRequest?: Record<string, unknown>
  /** The model's ceiling on each picture, which is part of its fingerprint. */
  maxPixels?: number
  /** With none, anyone who can connect is served. */
  apiKeys: readonly string[]
  /** Origins whose pages may use the server, or `*`. */
  corsOrigins: readonly string[]
  /** Names by which a server without keys may be reached, or `*`. */
  allowedHosts: readonly string[]
  /** CIDR ranges that image URLs may reach besides the public internet. */
  imageNetworks: readonly string[]
  /** One step longer than this means that the engine has stalled. Defaults by device. */
  stallSeconds?: number
  logLevel: string
  logStream?: { write: (line: string) => void, readonly dropped?: number }
}

/** A GPU runs more requests at once, and leaves the host's memory free of weights. */
export const BUDGET_BYTES = { cpu: 2048 * MIB, cuda: 4096 * MIB }

export const DEFAULT_SETTINGS: ServerSettings = {
  maxQueue: 1024,
  maxBodyBytes: 256 * MIB,
  maxTextBytes: 8 * MIB,
  maxImages: 128,
  maxImageRedirects: 5,
  imageTimeoutSeconds: 20,
  clientTimeoutSeconds: 60,
  servedNames: [],
  apiKeys: [],
  corsOrigins: [],
  allowedHosts: [],
  imageNetworks: [],
  logLevel: 'info'
}
