// Packs all that a GPU host needs besides g++ and the CUDA toolkit: node scripts/gpu/pack.mjs [ARCHIVE]
// It carries this machine's Node and native packages, so run it on the same kind of Linux as that host.
import { execFileSync } from 'node:child_process'
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, statSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { basename, dirname, join, resolve } from 'node:path'
import { root, sourceHash } from './source-hash.mjs'

const LARGEST_MIB = 50
const NAME = 'swimbird-gpu'
const PROJECT = ['package.json', 'native', 'bench', 'scripts/gpu', 'test/checkpoint/compare-transformers.py', 'test/fixtures/conformance', 'test/fixtures/video', 'models/demo/samples']
/** Loaded only for a PDF or a HEIC picture, which the harness never sends. */
const UNUSED = ['node_modules/@hyzyla/pdfium', 'node_modules/libheif-js']
const { GOOGLETEST_SOURCE = '/usr/src/googletest' } = process.env
const archive = resolve(process.argv[2] ?? join(root, `build/${NAME}.tar.xz`))

const copy = (from, to, filter) => cpSync(from, to, { recursive: true, filter })
const run = (command, args, env) => execFileSync(command, args, { cwd: root, stdio: 'inherit', env })

function isNeededAtRunTime (file) {
  const name = basename(file)
  return name.endsWith('.node') ? name.includes(`linux-${process.arch}`) && !name.includes('musl') : !/\.(map|d\.[cm]?ts)$/.test(name)
}

function gather (stage) {
  for (const path of PROJECT) copy(join(root, path), join(stage, path))
  const { packages } = JSON.parse(readFileSync(join(root, 'package-lock.json'), 'utf8'))
  for (const [path, { dev }] of Object.entries(packages)) {
    if (!path || dev || UNUSED.includes(path)) continue
    if (existsSync(join(root, path))) copy(join(root, path), join(stage, path), isNeededAtRunTime)
  }
  const tsc = join(root, 'node_modules/typescript/bin/tsc')
  run(process.execPath, [tsc, '--noCheck', '--declaration', 'false', '--outDir', join(stage, 'dist')])
  copy(join(root, 'src/server/playground/assets'), join(stage, 'dist/server/playground/assets'))
  for (const part of ['include', 'src']) copy(join(GOOGLETEST_SOURCE, 'googletest', part), join(stage, 'googletest', part))
  copy(realpathSync(process.execPath), join(stage, 'bin/node'))
}

if (!existsSync(join(GOOGLETEST_SOURCE, 'googletest/src/gtest-all.cc'))) {
  console.error(`GoogleTest's source is not in ${GOOGLETEST_SOURCE}. Install libgtest-dev, or set GOOGLETEST_SOURCE.`)
  process.exit(1)
}
const scratch = mkdtempSync(join(tmpdir(), `${NAME}-`))
try {
  gather(join(scratch, NAME))
  mkdirSync(dirname(archive), { recursive: true })
  run('tar', ['-cJf', archive, '--owner=0', '--group=0', '-C', scratch, NAME], { XZ_OPT: '-2 -T0', ...process.env })
} finally {
  rmSync(scratch, { recursive: true, force: true })
}

const mib = statSync(archive).size / 2 ** 20
console.log(`${archive}: ${mib.toFixed(1)} MiB, CUDA sources ${sourceHash()}`)
console.log(`On the GPU host: tar -xf ${basename(archive)} && ${NAME}/scripts/gpu/run.sh`)
if (mib >= LARGEST_MIB) {
  console.error(`The archive must be under ${LARGEST_MIB} MiB.`)
  process.exitCode = 1
}
