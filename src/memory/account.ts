/** The most that one request may `grow` by. */
export const MAX_REPLY_BYTES = 512 * 2 ** 20

/** One request's share of a memory budget. What it has not given back by its end is freed then. */
export interface Account {
  /** Holds memory that the request is about to take. Throws if there is no room, and the request is refused. */
  reserve: (bytes: number) => void
  /** Waits its turn for working memory, as for decoding a file. Resolves to the function that gives it back. */
  borrow: (bytes: number, signal?: AbortSignal) => Promise<() => void>
  /** Counts what a reply has grown by. Gives a promise when the request should make no more until that resolves. */
  grow: (bytes: number) => Promise<void> | undefined
}
