export const ROUTES = ['chat/completions', 'completions', 'responses'] as const
export type Route = typeof ROUTES[number]

export interface ItemRequest {
  route: Route
  body: object
  /** All that the request was made from. A result is reused only while this is unchanged. */
  content: Buffer
}

export interface Item {
  /** The `custom_id`, or null for a line that has none of its own. */
  id: string | number | null
  /** For messages. */
  place: string
  bytes: number
  /** Throws an InputError for a bad item. */
  request: () => Promise<ItemRequest>
}

/** Items are found as they are needed, so that memory holds only those in flight. */
export interface Source {
  count: number
  items: AsyncIterable<Item>
  /** How many files of each extension are no item. */
  skipped?: Map<string, number>
}
