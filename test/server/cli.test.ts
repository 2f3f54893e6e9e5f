import { exec } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { promisify } from 'node:util'
import { Command } from 'commander'
import t from 'tap'
import { curlCommand } from '../../src/cli/serve-banner.ts'
import { addServeOptions, serverSettings } from '../../src/cli/serve-options.ts'
import { VLLM_FLAGS } from '../../src/cli/serve-vllm-flags.ts'
import { serveCommand } from '../../src/cli/serve.ts'
import { EVERY_NETWORK } from '../../src/server/addresses.ts'
import { CHECKPOINT } from '../helpers/server.ts'
import { ask, dataUrl, endless, flatPng, imageFile, parseEvents, post, send, until } from './client.ts'
import { serveProcess, swimbird } from './serve-process.ts'

t.setTimeout(300_000)
const shell = promisify(exec)

async function serve (t, args, variables = {}) {
  const server = await serveProcess(['--device', 'cpu', '--threads', '1', '--model', CHECKPOINT, ...args], variables)
  t.teardown(() => server.child.kill('SIGKILL'))
  return server
}

t.test('flags become settings', async t => {
  const settings = (...args) =>
    serverSettings(
      addServeOptions(new Command().exitOverride().configureOutput({ writeErr () {} }))
        .parse(args, { from: 'user' })
        .opts()
    )
  t.match(
    settings(
      '--api-key',
      'a, b',
      '--api-key',
      'c',
      '--cors-origin',
      'http://LOCALHOST:3000/',
      '--allowed-host',
      'LLM.example:80'
    ),
    {
      apiKeys: ['a', 'b', 'c'],
      corsOrigins: [/^http:\/\/localhost:3000$/],
      allowedHosts: [/^llm.example$/],
      imageNetworks: { length: 0 }
    }
  )
  t.same(settings('--allow-private-image-urls').imageNetworks, EVERY_NETWORK)
  t.same(settings('--allow-private-image-urls', '10.0.0.0/8').imageNetworks, ['10.0.0.0/8'])
  t.same(settings('--allow-private-image-urls', 'false').imageNetworks, [])
  for (const args of [
    ['--port', '70000'],
    ['--max-queue', 'many'],
    ['--cors-origin', 'localhost:3000'],
    ['--allow-private-image-urls', 'lan'],
    ['--default-request', '[1]'],
    ['--default-request', 'null'],
    ['--host', '']
  ]) {
    t.throws(() => settings(...args), { code: 'commander.invalidArgument' }, args.join(' '))
  }
})

t.test("vLLM's flags get advice, all at once", async t => {
  const command = serveCommand().exitOverride().configureOutput({ writeErr () {} })
  const line = 'org/name --max-num-seqs 8 --port 1 -tp 2 --no-enable-prefix-caching --max_model_len=9 --limit-mm-per-prompt.image 2'
  t.throws(() => command.parse(line.split(' '), { from: 'user' }), {
    message: /seqs .* Use --max-sequences.\n.*-tp .* one GPU.*\n.*caching .* not needed.*\n.*--max-model-len with hyphens.\n.*--max-images.$/
  })

  const ours = command.options.map(option => option.long)
  const page = readFileSync(new URL('../../docs/vllm.md', import.meta.url), 'utf8')
  for (const [flags, advice] of VLLM_FLAGS) {
    t.same(flags.split(' ').filter(flag => ours.includes(flag) || !page.includes(`\`${flag}\``)), [], "each is vLLM's alone, and documented")
    t.same((advice.match(/--[\w-]+/g) ?? []).filter(flag => !ours.includes(flag)), [], 'and the advice names flags that exist')
  }
})

t.test('the model as an argument, under another name, with defaults of its own', async t => {
  const args = [CHECKPOINT, '--threads', '1', '--served-model-name', 'bird', 'alias', '--default-request', '{"max_tokens":3}', '--max-pixels', '4096']
  const { url, child, started } = await serveProcess(args, { SWIMBIRD_MODEL: './not-this' })
  t.teardown(() => child.kill('SIGKILL'))
  t.equal(started.model, 'bird')
  const fields = { model: 'alias', max_tokens: undefined, ignore_eos: true, mm_processor_kwargs: { max_pixels: 2 ** 20 } }
  t.match((await post(url, ask('a', [dataUrl(await flatPng(512, 512))], fields))).body, {
    model: 'bird',
    usage: { completion_tokens: 3, prompt_tokens_details: { image_tokens: 4 } }
  })
  t.match(await post(url, ask('a', [], { model: 'other' })), { status: 404, body: { error: { code: 'model_not_found' } } })
  t.match(await (await fetch(`${url}/metrics`)).text(), /^swimbird_requests_running{model_name="bird"} 0$/m)
})

t.test('--version and --help', async t => {
  const printed = async flag => {
    const lines = []
    for await (const line of swimbird([flag]).lines) lines.push(line)
    return lines.join('\n')
  }
  t.equal(
    await printed('--version'),
    JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')).version
  )
  t.match(await printed('--help'), /serve[^]*ask[^]*pull[^]*bench[^]*eval[^]*curate/)
})

t.test('a fault at start-up is one line, and comes before any loading', async t => {
  const taken = createServer().listen(0, '127.0.0.1')
  await once(taken, 'listening')
  t.teardown(() => taken.close())
  const cases = [
    [
      ['--host', '0.0.0.0'],
      { SWIMBIRD_ALLOW_UNAUTHENTICATED: 'false', SWIMBIRD_API_KEY: '' },
      /--api-key.*--allow-unauthenticated/
    ],
    [[], { SWIMBIRD_PORT: String(taken.address().port) }, /in use.*--port/],
    [['demo'], {}, /Two models/],
    [['--port', '0'], {}, /no-such-folder/]
  ]
  for (const [args, variables, message] of cases) {
    const { exited, output } = swimbird(['serve', '--model', './no-such-folder', ...args], variables)
    t.equal(await exited, 1)
    t.match(output.stderr, /^error: .*\n$/)
    t.match(output.stderr, message)
  }
})

t.test('SIGTERM lets open requests finish', async t => {
  const { url, child, exited, started } = await serve(t, [], { SWIMBIRD_API_KEY: 'one,two' })
  t.match(started, {
    system_prompt: /system_prompt/,
    api_keys: 2,
    engine: { device: 'cpu', weightBytes: Number, kvBytes: Number }
  })

  const question = '@it\'s $(here); "a" \\ question'
  const folder = t.testdir({ 'a \'b\';c,"d".png': imageFile('exact.png') })
  const { stdout } = await shell(
    `${curlCommand(url, question, `${folder}/a 'b';c,"d".png`, true)} -F max_tokens=1 -F return_token_ids=true`,
    { env: { PATH: process.env.PATH, SWIMBIRD_API_KEY: 'two' } }
  )
  const headers = { authorization: 'Bearer one' }
  const { body } = await post(url, ask(question, [dataUrl(imageFile('exact.png'))]), { path: '/tokenize', headers })
  t.same(JSON.parse(stdout).prompt_token_ids, body.tokens, 'the printed curl command keeps text as text')

  const response = await send(url, endless({ stream: true, max_tokens: 600 }), { headers })
  child.kill('SIGTERM')
  t.match(parseEvents(await response.text()).slice(-2), [{ choices: [{ finish_reason: 'length' }] }, '[DONE]'])
  t.equal(await exited, 0)
})

t.test('a stalled engine ends the process', async t => {
  const { url, exited, output } = await serve(t, ['--stall-timeout', '0.001'])
  t.match(await post(url, ask('red '.repeat(4000))), { status: 503, body: { error: { code: 'engine_failed' } } })
  t.equal(await exited, 1)
  t.match(output.stderr, /error: The engine has spent more than/)
})

t.test("the demo's banner has a request that works", async t => {
  const { output } = await serve(t, ['--model', 'demo'])
  await until('the banner is out', () => output.stderr.includes('--form-string'))
  t.match(output.stderr, /only knows its own puzzles/)
  const [, answer, command] = /the answer is (.*)\):\s*(curl[^]*)/.exec(output.stderr)
  t.equal(JSON.parse((await shell(command)).stdout).choices[0].message.content, answer)
})
