import { constants } from 'node:os'
import { setFlagsFromString } from 'node:v8'
import type { Command } from 'commander'
import { isLoopback } from '../server/addresses.ts'
import { checkPort, listen, resolveHost } from '../server/listener.ts'
import { LogSink } from '../server/log-sink.ts'
import { memoryBound } from '../server/memory-bound.ts'
import { VERSION } from '../server/version.ts'
import { addModelOptions, openModel } from './model-options.ts'
import { banner } from './serve-banner.ts'
import { addServeOptions, type ServeFlags, serverSettings } from './serve-options.ts'
import { CommandWithVllmAdvice } from './serve-vllm-flags.ts'

/** About how long Kubernetes takes to stop routing to a pod that it has told to stop. */
const DRAIN_DELAY_SECONDS = 5
/** `npm start` passes on a Ctrl-C that the terminal has already sent to us. */
const ECHO_MILLISECONDS = 500
/** Output that nobody reads would otherwise keep the process alive. */
const LAST_LINES_MILLISECONDS = 1000

const LISTEN_FAULTS: Record<string, string> = {
  EADDRINUSE: 'the port is in use. Choose another with --port',
  EACCES: 'the port needs more privileges. Choose another with --port',
  EADDRNOTAVAIL: 'this machine has no such address. Check --host',
  ENOTFOUND: 'there is no such host. Check --host'
}

export function serveCommand (): Command {
  const command = new CommandWithVllmAdvice('serve')
    .description("serve a model through OpenAI's and Anthropic's APIs")
    .argument('[model]', 'the same as --model')
  return addServeOptions(addModelOptions(command)).action((model: string | undefined, flags: ServeFlags) => {
    if (model !== undefined && model !== flags.model && command.getOptionValueSource('model') === 'cli') {
      throw new Error('Two models are named: one as an argument, and one with --model.')
    }
    return serve({ ...flags, model: model ?? flags.model })
  })
}

/** Finds every fault in where we are to listen before the model is loaded. */
async function checkedAddress ({ host, port, apiKey, allowUnauthenticated }: ServeFlags): Promise<string> {
  const explain = (error: NodeJS.ErrnoException): never => {
    throw new Error(`Cannot listen on ${host}:${port}: ${LISTEN_FAULTS[error.code ?? ''] ?? error.message}.`)
  }
  const address = await resolveHost(host).catch(explain)
  if (!isLoopback(address) && !apiKey?.length && !allowUnauthenticated) {
    throw new Error(
      `Listening on ${host} would open the server to other machines. ` +
        'Set --api-key or SWIMBIRD_API_KEY, or pass --allow-unauthenticated.'
    )
  }
  await checkPort(address, port).catch(explain)
  return address
}

function onStopSignal (handler: (signal: NodeJS.Signals) => void): () => void {
  process.on('SIGTERM', handler).on('SIGINT', handler)
  return () => process.off('SIGTERM', handler).off('SIGINT', handler)
}

const exitNow = (signal: NodeJS.Signals): never => process.exit(128 + constants.signals[signal])

/** Resolves on the first signal. A second Ctrl-C does not wait for the drain. */
function stopRequested (): Promise<NodeJS.Signals> {
  let firstAt = Infinity
  return new Promise(resolve =>
    onStopSignal(signal => {
      if (signal === 'SIGINT' && performance.now() - firstAt > ECHO_MILLISECONDS) exitNow(signal)
      firstAt = Math.min(firstAt, performance.now())
      resolve(signal)
    })
  )
}

async function serve (flags: ServeFlags): Promise<void> {
  if (flags.apiKey?.length === 0) throw new Error('The API key is empty.')
  // Buffers count towards the heap's growth, which V8 holds to 8 MB here: a full collection for every photograph.
  setFlagsFromString('--heap-growing-percent=200')
  // As process 1 in a container, we would otherwise ignore signals for as long as the model loads.
  const stopExitingAtOnce = onStopSignal(exitNow)
  const address = await checkedAddress(flags)
  const loading = openModel(flags, { maxPixels: flags.maxPixels, warmGrammars: true })
  const [model, { buildApp }] = await Promise.all([loading, import('../server/app.ts')])
  const app = await buildApp(model, { ...serverSettings(flags), logStream: new LogSink(process.stdout) })
  const { url, drain } = await listen(app, address, flags.port)
  const stopped = stopRequested()
  stopExitingAtOnce()

  const { log } = app.fastify
  const [name = model.id] = flags.servedModelName ?? []
  const keys = flags.apiKey?.length ?? 0
  log.info(
    {
      version: VERSION,
      url,
      host: address,
      model: name,
      system_prompt: model.systemPromptSource,
      api_keys: keys,
      engine: model.engine.info,
      memory_bound_bytes: memoryBound(model.engine.info, app.admission.budget.capacity)
    },
    'listening'
  )
  console.error(await banner(model, name, url, keys > 0))

  const cause = await Promise.race([stopped, app.health.failed])
  const delaySeconds = cause === 'SIGTERM' ? (flags.drainDelay ?? (isLoopback(address) ? 0 : DRAIN_DELAY_SECONDS)) : 0
  log.info({ open_requests: app.admission.open.size }, 'draining')
  await drain({ delaySeconds, timeoutSeconds: flags.drainTimeout })
  // A stalled engine would never close.
  if (app.health.hasFailed) throw await app.health.failed
  await model.close()
  log.info('stopped')
  setTimeout(() => process.exit(), LAST_LINES_MILLISECONDS).unref()
}
