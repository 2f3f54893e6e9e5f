import { Client, type Endpoint, type ServerIdentity } from './client.ts'
import { Journal } from './journal.ts'
import { Judge } from './judge.ts'

export interface SessionOptions {
  endpoint: Endpoint
  judge?: Endpoint
  out: string
  concurrency: number
  seed: number
  serverMoved?: boolean
  progress?: NodeJS.WritableStream
}

export interface Session { client: Client, journal: Journal, judge?: Judge, judgeServer?: ServerIdentity }

/** Connects to the model and the judge, and opens the journal under `settings` and the model's identity. */
export async function withSession<T> (
  options: SessionOptions, settings: object, work: (session: Session) => Promise<T>, freeSettings: string[] = []
): Promise<T> {
  const client = await Client.connect(options.endpoint)
  const judgeClient = options.judge && await Client.connect(options.judge)
  const free = options.serverMoved ? [...freeSettings, 'url'] : freeSettings
  return Journal.use({ out: options.out, free, settings: { ...client.server, ...settings } }, (journal) =>
    work({ client, journal, judge: judgeClient && new Judge(judgeClient, journal), judgeServer: judgeClient?.server }))
}
