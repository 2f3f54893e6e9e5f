import { spawnSync } from 'node:child_process'
import { join } from 'node:path'
import t from 'tap'

const check = (args, env = {}) =>
  spawnSync(process.execPath, ['--import', 'tsx', 'src/cli/main.ts', 'check', ...args], { env, encoding: 'utf8' })

t.test('this processor passes, and the report says what it is', async t => {
  const { status, stdout } = check(['--device', 'cpu', '--model', 'demo', '--quantization', 'int8'])
  t.equal(status, 0)
  t.match(stdout, /^swimbird \d.*, Node \d/)
  t.match(stdout, /^device: cpu, \w+/m)
  t.match(stdout, 'options: --quantization int8')
  t.match(stdout, /^ok +the decoder's gated product \([1-9]\d?% of the tolerance\)$/m)
  t.match(stdout, /^All \d\d checks passed/m)
})

t.test('a wrong answer gives status 1, with the operation, the card and the driver', async t => {
  const folder = t.testdir({
    'addon.cjs': `exports.check = async ({ decoder }, { tuning }) => ({
      device: 'cuda', name: 'NVIDIA H100', availableBytes: 8e10, driver: 'driver 580.65',
      findings: [{ operation: 'the norms', worst: 0.1 }, { operation: 'sampling', worst: 9, fault: tuning + ' at ' + decoder.width }]
    })`
  })
  const { status, stdout } = check(['--cuda-tuning', 'wgmma'], { SWIMBIRD_ADDON: join(folder, 'addon.cjs') })
  t.equal(status, 1)
  for (const line of ['cuda, NVIDIA H100', 'driver 580.65', 'FAILED  sampling: wgmma at 4096', '1 of 2 checks failed']) t.match(stdout, line)
})

t.test('a device or a folder that cannot be used gives status 1 and the reason', async t => {
  t.match(check(['--device', 'cpu', '--quantization', 'fp8']), { status: 1, stderr: /fp8 needs the CUDA back end/ })
  t.match(check(['--model', './no-such-folder']), { status: 1, stderr: /no-such-folder/ })
})
