import { execFile } from 'node:child_process'
import { existsSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { Command } from 'commander'
import t from 'tap'
import { hubSettingsFromEnvironment } from '../../src/cli/hub-environment.ts'
import { addModelOptions } from '../../src/cli/model-options.ts'
import { TracePrinter } from '../../src/cli/trace-printer.ts'
import { CHECKPOINT, KIT, scratchFolder } from '../checkpoint/copies.ts'
import { REPOSITORY, startHub } from '../checkpoint/mock-hub.ts'

const swimbird = (args, env = {}) =>
  promisify(execFile)(process.execPath, ['--import', 'tsx', 'src/cli/main.ts', ...args], { env })

t.test('flags win over their variables, and a variable can say no', async t => {
  const parse = (variables, ...args) => {
    Object.assign(process.env, variables)
    try {
      return addModelOptions(new Command())
        .exitOverride()
        .configureOutput({ writeErr: () => {} })
        .parse(args, { from: 'user' })
        .opts()
    } finally {
      for (const name in variables) delete process.env[name]
    }
  }
  t.hasStrict(
    parse({ SWIMBIRD_MODEL: 'demo', SWIMBIRD_THREADS: '2', SWIMBIRD_MAX_MODEL_LEN: '99' }, '--threads', '3'),
    { model: 'demo', threads: 3, maxModelLen: 99 }
  )
  t.strictSame(
    ['1', 'true', '0', 'false'].map(value => parse({ SWIMBIRD_PACK_WEIGHTS: value }).packWeights),
    [true, true, false, false]
  )
  t.equal(parse({}).packWeights, undefined)
  t.equal(parse({ SWIMBIRD_PACK_WEIGHTS: '0' }, '--pack-weights').packWeights, true)
  t.equal(parse({ SWIMBIRD_PACK_WEIGHTS: '1' }, '--no-pack-weights').packWeights, false)
  t.throws(() => parse({ SWIMBIRD_KV_CACHE_TOKENS: '32k' }), /SWIMBIRD_KV_CACHE_TOKENS.*whole number/)
})

t.test("huggingface_hub's variables", async t => {
  const home = scratchFolder(t)
  writeFileSync(join(home, 'token'), 'hf_saved\n')
  t.hasStrict(
    { ...hubSettingsFromEnvironment({ HF_HOME: home, HF_TOKEN: '', HF_HUB_OFFLINE: '0' }) },
    { home, token: 'hf_saved', offline: false }
  )
  t.hasStrict(
    { ...hubSettingsFromEnvironment({ XDG_CACHE_HOME: home, HF_TOKEN: 'hf_given', HF_HUB_OFFLINE: 'YES' }) },
    { home: join(home, 'huggingface'), token: 'hf_given', offline: true }
  )
})

t.test('the trace is printed by section, without terminal controls', async t => {
  let printed = ''
  const printer = new TracePrinter({
    write: text => {
      printed += text
    }
  })
  const deltas = [
    { reasoning: 'Look' },
    { reasoning: '.' },
    { latent: { length: 1 } },
    { latent: { length: 2 } },
    { reasoning: '\nSeen.' },
    { content: '\x1bB' }
  ]
  for (const delta of deltas) printer.print({ reasoning: '', content: '', ...delta })
  printer.end()
  t.equal(printed, 'reason: Look.\nlatent: ··\nreason: Seen.\nanswer: B\n')
})

t.test('pull, then ask offline', async t => {
  const hub = await startHub(t)
  const env = { HF_HOME: scratchFolder(t), HF_ENDPOINT: hub.endpoint, HF_TOKEN: (hub.token = 'hf_test') }
  const pulled = await swimbird(['pull', REPOSITORY], env)
  t.ok(existsSync(join(pulled.stdout.trim(), 'config.json')))
  t.match(pulled.stderr, /System prompt: .*system_prompt\.txt/)
  const asked = await swimbird(
    [
      'ask',
      '--model',
      REPOSITORY,
      '--device',
      'cpu',
      '--threads',
      '1',
      '--reasoning-mode',
      'vision',
      '--max-tokens',
      '20',
      '--temperature',
      '0',
      join(KIT, 'images/odd.jpg'),
      'what is it?'
    ],
    { ...env, HF_HUB_OFFLINE: '1' }
  )
  t.match(asked.stdout, /^latent: ·+\nanswer: .*\nmode: vision, latent length: [1-8], /s)
})

t.test('ask names a file that it cannot read', async t => {
  await t.rejects(swimbird(['ask', '--model', CHECKPOINT, 'absent.png', 'what?']), {
    code: 1,
    stderr: /Cannot read the file "absent\.png"/
  })
})
