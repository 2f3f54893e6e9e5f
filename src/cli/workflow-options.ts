import { Command, InvalidArgumentError, Option } from 'commander'
import type { Endpoint } from '../workflows/client.ts'
import { jsonIn } from '../workflows/input/text.ts'
import { MODES } from '../workflows/wire.ts'

type Parser<T> = (text: string) => T

export interface EndpointFlags { url: string, model?: string, apiKey?: string, timeout: number, retries?: number }
export interface JudgeFlags { judgeUrl?: string, judgeModel?: string, judgeApiKey?: string }

export const REASONING_MODES = ['auto', ...MODES]

export function numberWhere (valid: (value: number) => boolean, expected: string): Parser<number> {
  return (text) => {
    const value = text.trim() === '' ? NaN : Number(text)
    if (!Number.isFinite(value) || !valid(value)) throw new InvalidArgumentError(`Expected ${expected}.`)
    return value
  }
}

export function wholeNumber (least: number, most = 2 ** 31 - 1): Parser<number> {
  return numberWhere((value) => Number.isInteger(value) && value >= least && value <= most,
    `a whole number from ${least} to ${most}`)
}

export const positiveNumber = numberWhere((value) => value > 0, 'a number above 0')

export const temperature = numberWhere((value) => value >= 0, 'a number of 0 or more')

export function listOf<T> (parse: Parser<T>): Parser<T[]> {
  return (text) => text.split(',').map((item) => parse(item.trim()))
}

function jsonObject (text: string): object {
  const value: unknown = jsonIn(text)
  if (typeof value === 'object' && value !== null && !Array.isArray(value)) return value
  throw new InvalidArgumentError('Expected a JSON object, such as \'{"temperature": 0}\'.')
}

/** A command that talks to an OpenAI-style server. */
export function clientCommand (name: string, description: string): Command {
  return addServerOptions(new Command(name).description(description), 3600)
    .option('--model <id>', 'the model to ask for (default: the first that the server lists)')
}

export function addServerOptions (command: Command, timeout: number): Command {
  return command
    .option('--url <url>', 'the server, as an origin or ending in /v1', 'http://127.0.0.1:8000')
    .addOption(new Option('--api-key <key>', 'the server\'s key').env('SWIMBIRD_API_KEY'))
    .option('--timeout <seconds>', 'the longest that one request may take', wholeNumber(1, 1_000_000), timeout)
    .option('--extra-body <json>', 'more fields for every request; they win over the other options', jsonObject)
}

/** For a command that asks for whole replies. */
export function addReplyOptions (command: Command): Command {
  return command
    .option('--retries <n>', 'more tries after a 429, a 5xx or a lost connection', wholeNumber(0), 3)
    .option('--max-tokens <n>', 'the most steps in a reply (default: the rest of the context)', wholeNumber(1))
}

/** A command that works through a file, keeps a journal and may ask a judge. */
export function resumableCommand (name: string, description: string): Command {
  return addReplyOptions(clientCommand(name, description))
    .requiredOption('--out <dir>', 'where results go; the same command resumes from there')
    .option('--concurrency <n>', 'requests in flight', wholeNumber(1, 4096), 8)
    .option('--seed <n>', 'the seed from which each request\'s own is drawn', wholeNumber(0), 0)
    .option('--judge-url <url>', 'an OpenAI-style server that grades the answers')
    .option('--judge-model <id>', 'the judge\'s model (default: the first that it lists)')
    .addOption(new Option('--judge-api-key <key>', 'the judge\'s key').env('SWIMBIRD_JUDGE_API_KEY'))
    .option('--server-moved', 'resume although the address changed: the model and its settings are the same')
    .hook('preAction', (command) => {
      const { judgeUrl, judgeModel } = command.opts<JudgeFlags>()
      if (judgeModel !== undefined && judgeUrl === undefined) command.error('error: --judge-model needs --judge-url')
    })
}

export function endpointOf ({ url, model, apiKey, timeout, retries }: EndpointFlags): Endpoint {
  return { url, model, apiKey: apiKey || undefined, timeoutSeconds: timeout, retries }
}

/** The judge is often another company's service, so it never gets the server's key. */
export function judgeOf (flags: EndpointFlags & JudgeFlags): Endpoint | undefined {
  if (flags.judgeUrl === undefined) return undefined
  return endpointOf({ ...flags, url: flags.judgeUrl, model: flags.judgeModel, apiKey: flags.judgeApiKey })
}

export function reportFailures (): void {
  console.error('Some requests failed. Run the same command again to retry only those.')
  process.exitCode = 1
}
