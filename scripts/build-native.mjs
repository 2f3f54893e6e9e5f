// Builds build/swimbird.node: with cmake-js, or for the CPU alone with node-gyp on a host without CMake.
// SWIMBIRD_CUDA=on insists on the CUDA back end and SWIMBIRD_CUDA=off leaves it out. Arguments go to cmake-js.
import { spawnSync } from 'node:child_process'
import { copyFileSync, existsSync, realpathSync, renameSync } from 'node:fs'
import { createRequire } from 'node:module'
import { availableParallelism } from 'node:os'
import { delimiter, dirname, join } from 'node:path'

const root = join(import.meta.dirname, '..')
const { CMAKE_BUILD_PARALLEL_LEVEL, CUDACXX, CUDA_HOME, CUDA_PATH, PATH = '', SWIMBIRD_CUDA = 'auto' } = process.env
const jobs = CMAKE_BUILD_PARALLEL_LEVEL || String(availableParallelism())

/** @param {string} message @returns {never} */
function stop (message) {
  console.error(`swimbird: ${message}`)
  process.exit(1)
}

/** @param {string} command @param {string[]} args @returns {void} */
function run (command, args) {
  if (spawnSync(command, args, { cwd: root, stdio: 'inherit' }).status !== 0) {
    stop('the native build failed. It needs a C++20 compiler (g++ 12 or later) and make. SWIMBIRD_CUDA=off leaves CUDA out.')
  }
}

/** @returns {{ nvcc?: string, missing?: string }} */
function findCudaToolkit () {
  if (SWIMBIRD_CUDA === 'off') return { missing: 'SWIMBIRD_CUDA is off' }
  const homes = [CUDA_HOME, CUDA_PATH].filter(Boolean).map(home => join(home, 'bin'))
  const folders = [...homes, ...PATH.split(delimiter), '/usr/local/cuda/bin']
  const nvcc = [CUDACXX, ...folders.map(folder => join(folder, 'nvcc'))].find(file => file && existsSync(file))
  if (!nvcc) return { missing: 'nvcc was not found' }
  const release = /release ([\d.]+)/.exec(spawnSync(nvcc, ['--version'], { encoding: 'utf8' }).stdout)?.[1]
  if (!(parseFloat(release) >= 12)) return { missing: `${nvcc} is release ${release}, and 12 or later is needed` }
  const home = dirname(dirname(realpathSync(nvcc)))
  const includes = ['include', 'targets/x86_64-linux/include', 'targets/sbsa-linux/include']
  if (!includes.some(folder => existsSync(join(home, folder, 'cublasLt.h')))) return { missing: `${home} has no cuBLAS` }
  return { nvcc }
}

/** @param {string | undefined} nvcc @returns {string} */
function buildWithCmake (nvcc) {
  const out = join(root, 'build', nvcc ? 'cuda' : 'cpu')
  const cuda = nvcc ? ['--CDSWIMBIRD_CUDA=ON', `--CDCMAKE_CUDA_COMPILER=${nvcc}`] : []
  const cmakeJs = createRequire(import.meta.url).resolve('cmake-js/bin/cmake-js')
  const options = ['--log-level', 'error', '--out', out, '--parallel', jobs, ...cuda, ...process.argv.slice(2)]
  for (const step of ['configure', 'build']) run(process.execPath, [cmakeJs, step, ...options])
  return join(out, 'Release/swimbird.node')
}

/** @returns {string} */
function buildWithGyp () {
  // npm carries node-gyp, and Node carries its own headers, so nothing is downloaded.
  const nodeHome = dirname(dirname(realpathSync(process.execPath)))
  const gyp = process.env.npm_config_node_gyp ?? join(nodeHome, 'lib/node_modules/npm/node_modules/node-gyp/bin/node-gyp.js')
  run(process.execPath, [gyp, 'configure', 'build', '--silent', `--nodedir=${nodeHome}`, `--jobs=${jobs}`])
  return join(root, 'build/Release/swimbird.node')
}

if (!['auto', 'on', 'off'].includes(SWIMBIRD_CUDA)) stop(`SWIMBIRD_CUDA must be on, off or auto, not ${SWIMBIRD_CUDA}`)
const hasCmake = spawnSync('cmake', ['--version']).status === 0
const { nvcc, missing } = hasCmake ? findCudaToolkit() : { missing: 'CMake was not found' }
if (SWIMBIRD_CUDA === 'on' && !nvcc) stop(`SWIMBIRD_CUDA is on, but ${missing}`)

// A rename, because writing over the file would crash a server that has it loaded.
const addon = join(root, 'build/swimbird.node')
copyFileSync(hasCmake ? buildWithCmake(nvcc) : buildWithGyp(), `${addon}.new`)
renameSync(`${addon}.new`, addon)
console.log(nvcc ? 'swimbird: built the CPU and CUDA back ends' : `swimbird: built the CPU back end only (${missing})`)
