import { type Command, InvalidArgumentError, Option } from 'commander'
import { EVERY_NETWORK, parseNetwork } from '../server/addresses.ts'
import { DEFAULT_SETTINGS, MIB, type ServerSettings } from '../server/settings.ts'
import { addWithVariable } from './flag-variables.ts'
import { isOn } from './hub-environment.ts'
import type { ModelFlags } from './model-options.ts'
import { numberWhere, wholeNumber } from './workflow-options.ts'

export interface ServeFlags extends ModelFlags {
  host: string
  port: number
  servedModelName?: string[]
  defaultRequest?: Record<string, unknown>
  maxPixels?: number
  apiKey?: string[]
  allowUnauthenticated?: boolean
  corsOrigin?: string[]
  allowedHost?: string[]
  allowPrivateImageUrls?: string[]
  maxQueue: number
  maxQueueMib?: number
  maxBodyMib: number
  maxImages: number
  imageTimeout: number
  stallTimeout?: number
  drainDelay?: number
  drainTimeout: number
  logLevel: string
}

const DAY = 86_400
const seconds = numberWhere(value => value >= 0 && value <= DAY, `seconds, from 0 to ${DAY}`)
const timeout = numberWhere(value => value > 0 && value <= DAY, `seconds, above 0 and at most ${DAY}`)

/** A flag that may be repeated, or hold a list with commas. */
function list (parse: (item: string) => string = item => item): (text: string, earlier?: string[]) => string[] {
  return (text, earlier = []) => [
    ...earlier,
    ...text
      .split(',')
      .map(item => item.trim())
      .filter(Boolean)
      .map(parse)
  ]
}

function origin (text: string): string {
  if (text === '*') return text
  if (!URL.canParse(text) || new URL(text).host === '') {
    throw new InvalidArgumentError('Expected an origin, such as http://localhost:3000, or *.')
  }
  const { protocol, host } = new URL(text)
  return `${protocol}//${host}`
}

function hostName (text: string): string {
  if (!/^(\*|[\w.-]+(:\d+)?)$/.test(text)) {
    throw new InvalidArgumentError('Expected a name, such as llm.example.com, or *.')
  }
  return text.toLowerCase().replace(/:\d+$/, '')
}

function address (text: string): string {
  if (!/^[\w.:%[\]-]+$/.test(text)) throw new InvalidArgumentError('Expected an address or a name, such as 0.0.0.0.')
  return text
}

function network (text: string): string {
  try {
    parseNetwork(text)
    return text
  } catch {
    throw new InvalidArgumentError('Expected addresses or ranges, such as 10.0.0.0/8.')
  }
}

function networks (text: string, earlier?: string[]): string[] {
  if (isOn(text)) return EVERY_NETWORK
  return /^(0|false|no|off)$/i.test(text) ? [] : list(network)(text, earlier)
}

function jsonObject (text: string): Record<string, unknown> {
  try {
    const value = JSON.parse(text)
    if (Object.getPrototypeOf(value) === Object.prototype) return value
  } catch {}
  throw new InvalidArgumentError('Expected a JSON object, such as \'{"temperature": 0}\'.')
}

export function addServeOptions (command: Command): Command {
  const option = <T>(
    flags: string,
    description: string,
    parse: (text: string, earlier: T) => T,
    fallback?: T
  ): Option => new Option(flags, description).argParser(parse).default(fallback)
  const { maxQueue, maxBodyBytes, maxImages, imageTimeoutSeconds, logLevel } = DEFAULT_SETTINGS
  const options = [
    option('--host <address>', 'where to listen', address, '127.0.0.1'),
    option('--port <n>', '0 picks a free one', wholeNumber(0, 65535), 8000),
    option('--served-model-name <names...>', 'the id that clients see, and aliases; any other name gets a 404', list()),
    option('--default-request <json>', 'values for the request fields that a caller leaves out', jsonObject),
    option('--max-pixels <n>', 'a ceiling on each resized picture, which no request can raise', wholeNumber(1)),
    option('--api-key <keys>', 'require one of these keys; each has its own caches', list()),
    new Option('--allow-unauthenticated', 'listen beyond loopback without a key'),
    option('--cors-origin <origins>', 'let web pages on these origins use the server', list(origin)),
    option('--allowed-host <names>', 'names by which a server without a key may be reached', list(hostName)),
    option(
      '--allow-private-image-urls [ranges]',
      'let image URLs reach private addresses, or only these',
      networks
    ).preset('true'),
    option('--max-queue <n>', 'most requests that wait for their first step', wholeNumber(1), maxQueue),
    option(
      '--max-queue-mib <n>',
      'most memory for all that open requests hold (default: 2048 on a CPU, 4096 on a GPU)',
      wholeNumber(1)
    ),
    option('--max-body-mib <n>', 'largest request, with its fetched images', wholeNumber(1, 2047), maxBodyBytes / MIB),
    option('--max-images <n>', 'most images in a request', wholeNumber(0), maxImages),
    option('--image-timeout <seconds>', 'longest fetch of an image URL', timeout, imageTimeoutSeconds),
    option('--stall-timeout <seconds>', 'exit if one step takes longer (default: 600 on a CPU, 60 on a GPU)', timeout),
    option(
      '--drain-delay <seconds>',
      'take new requests this long after SIGTERM (default: 5, or 0 on loopback)',
      seconds
    ),
    option('--drain-timeout <seconds>', 'then wait this long for open requests', seconds, 300),
    new Option('--log-level <level>', 'least level logged')
      .choices(['debug', 'info', 'warn', 'error', 'silent'])
      .default(logLevel)
  ]
  for (const each of options) addWithVariable(command, each)
  return command
}

export function serverSettings (flags: ServeFlags): Partial<ServerSettings> {
  return {
    servedNames: flags.servedModelName ?? [],
    defaultRequest: flags.defaultRequest,
    maxPixels: flags.maxPixels,
    apiKeys: flags.apiKey ?? [],
    corsOrigins: flags.corsOrigin ?? [],
    allowedHosts: flags.allowedHost ?? [],
    imageNetworks: flags.allowPrivateImageUrls ?? [],
    maxQueue: flags.maxQueue,
    maxQueueBytes: flags.maxQueueMib && flags.maxQueueMib * MIB,
    maxBodyBytes: flags.maxBodyMib * MIB,
    maxImages: flags.maxImages,
    imageTimeoutSeconds: flags.imageTimeout,
    stallSeconds: flags.stallTimeout,
    logLevel: flags.logLevel
  }
}
