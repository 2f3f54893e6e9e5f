import { randomUUID } from 'node:crypto'
import { Command } from 'commander'
import type { BatchOptions } from '../workflows/batch/run.ts'
import type { Endpoint } from '../workflows/client.ts'
import { addModelOptions, type ModelFlags, openModel } from './model-options.ts'
import {
  addReplyOptions, addServerOptions, endpointOf, reportFailures, temperature, wholeNumber, type EndpointFlags
} from './workflow-options.ts'

type BatchFlags = ModelFlags & Omit<EndpointFlags, 'model'> & Omit<BatchOptions, 'input' | 'serve' | 'model'>

/** A day, since a request may wait behind all the others in flight. */
const TIMEOUT_SECONDS = 86_400

export function batchCommand (): Command {
  const command = new Command('batch')
    .description('ask about every picture or PDF in a folder, or run an OpenAI batch file')
    .argument('<in>', 'a folder, with --prompt; or a file of OpenAI batch requests')
    .requiredOption('--out <file>', 'where OpenAI batch output lines go; the same command resumes from there')
    .option('--prompt <text>', 'what to ask of each file in the folder')
    .option('--schema <file>', 'a JSON schema that each answer must follow')
    .option('--temperature <t>', 'the sampling temperature (default: the server\'s)', temperature)
    .option('--concurrency <n>', 'requests in flight (default: enough to keep the engine full)', wholeNumber(1, 4096))
  const clientOptions = [...addServerOptions(addReplyOptions(command), TIMEOUT_SECONDS).options]
  addModelOptions(command.optionsGroup('To run in process, give --model and no --url. With --url, --model is the id to ask for:'))
  const modelOption = command.options.find((option) => option.name() === 'model')
  const loadOptions = command.options.filter((option) => !clientOptions.includes(option) && option !== modelOption)
  // Only a --model that is typed loads a model: a default would start a second copy beside a running server.
  Object.assign(modelOption ?? {}, { defaultValue: undefined, envVar: undefined })

  return command.action((input: string, flags: BatchFlags) => {
    const typed = (name: string): boolean => command.getOptionValueSource(name) === 'cli'
    const inProcess = typed('model') && !typed('url')
    const misplaced = loadOptions.find((option) => typed(option.attributeName()))
    if (misplaced && !inProcess) command.error(`error: ${misplaced.long} is for a run in process: give --model and no --url`)
    return batch(input, flags, inProcess, typed('model') && !inProcess ? flags.model : undefined)
  })
}

async function batch (input: string, flags: BatchFlags, inProcess: boolean, model?: string): Promise<void> {
  const { runBatch } = await import('../workflows/batch/run.ts')
  let own: OwnServer | undefined
  const serve = async (): Promise<Endpoint> => {
    if (inProcess) own = await startOwnServer(flags)
    return endpointOf({ ...flags, ...own })
  }
  try {
    const tally = await runBatch({ ...flags, input, model, serve, progress: process.stderr })
    console.log(`${tally}The results are in ${flags.out}`)
    if (tally.failed > 0) reportFailures()
  } finally {
    await own?.close()
  }
}

interface OwnServer { url: string, apiKey: string, close: () => Promise<void> }

/** The whole server, on loopback under a key that only this process knows, so that both ways give the same lines. */
async function startOwnServer (flags: ModelFlags): Promise<OwnServer> {
  const [model, { buildApp }, { listen }] =
    await Promise.all([openModel(flags), import('../server/app.ts'), import('../server/listener.ts')])
  const apiKey = randomUUID()
  const app = await buildApp(model, { apiKeys: [apiKey], logLevel: 'error', logStream: process.stderr })
  const { url, drain } = await listen(app, '127.0.0.1', 0)
  async function close (): Promise<void> {
    await drain({ delaySeconds: 0, timeoutSeconds: 0 })
    // A stalled engine would never close.
    if (!app.health.hasFailed) await model.close()
  }
  return { url, apiKey, close }
}
