// Each pattern admits only valid texts, and all the usual ones.
const LEAP_YEAR = String.raw`(\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)`
const DAY = String.raw`((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)`
const DATE = String.raw`(?!0000)(\d{4}-${DAY}|${LEAP_YEAR}-02-29)`
const HOUR_MINUTE = String.raw`([01]\d|2[0-3]):[0-5]\d`
const TIME = String.raw`${HOUR_MINUTE}:[0-5]\d(\.\d{1,9})?(Z|[+-]${HOUR_MINUTE})`
const CLOCK_SPAN = String.raw`T(\d+H(\d+M)?(\d+S)?|\d+M(\d+S)?|\d+S)`
const OCTET = String.raw`(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
const GROUP = '[0-9a-f]{1,4}'
const groups = (most: number): string => (most === 0 ? '' : `(${GROUP}(:${GROUP}){0,${most - 1}})?`)
const LABEL = '[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?'
const URI_TEXT = "([A-Za-z0-9._~!$&'()*+,;=:@/?-]|%[0-9A-F]{2})*"
const URI = String.raw`[a-z][a-z0-9+.-]{0,11}:(//[A-Za-z0-9.-]+(:\d+)?([/?]${URI_TEXT})?|(///|[A-Za-z0-9+])${URI_TEXT})(#${URI_TEXT})?`
const URI_REFERENCE = `${URI}|([A-Za-z0-9._~-]*(/([A-Za-z0-9._~-]${URI_TEXT})?|[?]${URI_TEXT})?(#${URI_TEXT})?)`
const POINTER = '(/([^~/]|~[01])*)*'
const EMAIL = String.raw`[\w%+'-]+(\.[\w%+'-]+)*@(${LABEL}\.)+[A-Za-z]{2,}`
const HOSTNAME = String.raw`${LABEL}(\.${LABEL})*`
const uuid = (version: string): string => `[0-9a-f]{8}-[0-9a-f]{4}-${version}[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}`

export const STRING_FORMATS = new Map<unknown, { pattern: string, maxLength?: number }>(Object.entries({
  date: { pattern: DATE },
  time: { pattern: TIME },
  'date-time': { pattern: `${DATE}T${TIME}` },
  duration: { pattern: String.raw`P(\d+W|(\d+Y(\d+M)?(\d+D)?|\d+M(\d+D)?|\d+D)(${CLOCK_SPAN})?|${CLOCK_SPAN})` },
  email: { pattern: EMAIL },
  'idn-email': { pattern: EMAIL },
  // No label can then pass its own limit of 63.
  hostname: { pattern: HOSTNAME, maxLength: 63 },
  'idn-hostname': { pattern: HOSTNAME, maxLength: 63 },
  ipv4: { pattern: String.raw`${OCTET}(\.${OCTET}){3}` },
  ipv6: { pattern: [`${GROUP}(:${GROUP}){7}`, ...[0, 1, 2, 3, 4, 5, 6].map(left => `${groups(left)}::${groups(6 - left)}`)].join('|') },
  uuid: { pattern: uuid('[1-8]') },
  uuid4: { pattern: uuid('4') },
  uri: { pattern: URI },
  iri: { pattern: URI },
  url: { pattern: String.raw`https?://(([a-z0-9]+-)*[a-z0-9]+\.)+[a-z]{2,}(:\d{2,5})?(/${URI_TEXT}(#${URI_TEXT})?)?` },
  'uri-reference': { pattern: URI_REFERENCE },
  'iri-reference': { pattern: URI_REFERENCE },
  'json-pointer': { pattern: POINTER },
  'relative-json-pointer': { pattern: String.raw`(0|[1-9]\d*)(#|${POINTER})` },
  byte: { pattern: '([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?' }
}))

/** Standard, but not regular. Any format that is in neither list is a note for the reader, as the standard has it. */
export const UNENFORCEABLE_FORMATS = new Set<unknown>(['regex', 'uri-template'])
