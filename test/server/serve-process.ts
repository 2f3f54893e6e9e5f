import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'

export const MAIN = fileURLToPath(new URL('../../src/cli/main.ts', import.meta.url))

/** Runs the command line in a process of its own. `script` is the shell line that starts it, as "$@". */
export function swimbird (args: string[], variables = {}, nodeArgs: string[] = [], script = 'exec "$@"') {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(SWIMBIRD_(?!ADDON)|NODE_OPTIONS|NODE_V8_COVERAGE)/.test(name)
  )
  const child = spawn('sh', ['-c', script, 'sh', process.execPath, ...nodeArgs, '--import', 'tsx', MAIN, ...args], {
    env: { ...Object.fromEntries(inherited), HF_HUB_OFFLINE: '1', ...variables }
  })
  const output = { stderr: '' }
  child.stderr.setEncoding('utf8').on('data', text => {
    output.stderr += text
  })
  return {
    child,
    output,
    lines: createInterface({ input: child.stdout }),
    exited: once(child, 'close').then(([code]) => code)
  }
}

/** Starts `swimbird serve` on a free port, and waits for its start-up log line. */
export async function serveProcess (args: string[], variables = {}, nodeArgs: string[] = []) {
  const run = swimbird(['serve', '--port', '0', ...args], variables, nodeArgs)
  const [line] = await Promise.race([once(run.lines, 'line'), run.exited.then(() => [])])
  if (line === undefined) throw new Error(`the server did not start: ${run.output.stderr}`)
  const started = JSON.parse(line)
  return { ...run, started, url: started.url as string }
}
