// Builds the addon, the operation suite and the kernel timer with the compilers alone, since the host may lack CMake.
// What an earlier part compiled is kept, unless a source or a flag has changed since.
import { spawnSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, renameSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { delimiter, dirname, join } from 'node:path'
import pMap from 'p-map'
import { built, run } from './processes.mjs'
import { filesIn, hashOf, root } from './source-hash.mjs'

const { CXX = 'g++', CUDA_HOME = '/usr/local/cuda', PATH = '', JOBS = availableParallelism() } = process.env
const COMMON = ['-std=c++20', '-O3', '-DNDEBUG', '-Inative']
const HOST = ['-fPIC', '-fvisibility=hidden', '-pthread']

export function findTool (name) {
  return [...PATH.split(delimiter), join(CUDA_HOME, 'bin')].map(folder => join(folder, name)).find(existsSync)
}

/** In the toolkit, or else where PyTorch's wheels put it. */
function findCublas (nvcc) {
  const home = dirname(dirname(realpathSync(nvcc)))
  const wheels = spawnSync('python3', ['-c', 'import nvidia; print(list(nvidia.__path__)[0])'], { encoding: 'utf8' })
  const homes = [home, join(home, 'targets/x86_64-linux'), join(home, 'targets/sbsa-linux')]
  if (wheels.status === 0) homes.push(...['cu13', 'cublas'].map(name => join(wheels.stdout.trim(), name)))
  for (const folder of homes.filter(folder => existsSync(join(folder, 'include/cublasLt.h')))) {
    for (const lib of ['lib64', 'lib'].map(name => join(folder, name)).filter(existsSync)) {
      const library = readdirSync(lib).find(name => /^libcublasLt\.so\.\d+$/.test(name))
      if (library) return { include: join(folder, 'include'), lib, library }
    }
  }
  throw new Error(`cuBLAS is neither in ${home} nor among Python's packages`)
}

const backendSources = () => [...filesIn('native/backend/cuda/kernels', /\.cu$/), ...filesIn('native/backend/cuda', /\.cc$/)]

function realToolchain (capability) {
  const nvcc = findTool('nvcc')
  if (!nvcc) throw new Error('nvcc was not found. Put it on PATH, or set CUDA_HOME')
  const { include, lib, library } = findCublas(nvcc)
  const arch = capability === '9.0' ? '90a' : capability.replace('.', '')
  const target = ['-ccbin', CXX, `-gencode=arch=compute_${arch},code=sm_${arch}`]
  return {
    sources: backendSources(),
    compile: [nvcc, ...target, ...COMMON, `-I${include}`, `-Xcompiler=${HOST}`, '-lineinfo', '-Xptxas=-v'],
    link: [nvcc, ...target],
    libraries: [`-L${lib}`, `-l:${library}`, `-Xlinker=-rpath,${lib}`]
  }
}

function emulatedToolchain () {
  return {
    sources: [...backendSources(), ...filesIn('native/test/cuda_host', /(?<!_test)\.cc$/)],
    compile: [CXX, '-Inative/test/cuda_host/include', ...COMMON, ...HOST, '-fno-strict-aliasing', '-fcf-protection=none', '-xc++'],
    link: [CXX, '-pthread'],
    libraries: []
  }
}

export async function build (step, wanted, { capability, rehearse }) {
  const cuda = rehearse ? emulatedToolchain() : realToolchain(capability)
  const host = (...flags) => [CXX, ...COMMON, ...HOST, ...flags]
  const groups = {
    addon: [
      readFileSync(join(root, 'native/sources.txt'), 'utf8').split('\n').filter(line => line.startsWith('native/')),
      host('-ffp-contract=off', '-Inode_modules/node-api-headers/include', '-Inode_modules/node-addon-api', '-DNAPI_VERSION=9',
        '-DNAPI_CPP_EXCEPTIONS', '-DNODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS', '-DSWIMBIRD_WITH_CUDA'),
      ['-shared', '-o', built('swimbird.node')]
    ],
    suite: [
      [...filesIn('native/test/ops', /(?<!_cpu)\.cc$/), 'native/check/oracle.cc', 'googletest/src/gtest-all.cc', 'googletest/src/gtest_main.cc'],
      host('-O2', '-Igoogletest/include', '-Igoogletest', `-DSB_REAL_DEVICE=${!rehearse}`),
      ['-o', built('ops_test')]
    ],
    timer: [['bench/kernels/cuda.cc'], host(), ['-o', built('kernel_times')]]
  }
  const sourcesHash = hashOf([...filesIn('native', /\.(h|cc|cu|cuh)$/, true), ...groups.timer[0]])
  const jobsOf = (sources, command) => sources.map(source => {
    const key = createHash('sha256').update([sourcesHash, source, ...command].join('\0')).digest('hex')
    return { source, command, object: built(`objects/${key.slice(0, 16)}.o`) }
  })
  const backend = jobsOf(cuda.sources, cuda.compile)
  const programs = wanted.map(name => groups[name]).map(([sources, command, output]) => ({ jobs: jobsOf(sources, command), output }))
  mkdirSync(built('objects'), { recursive: true })
  const missing = [...backend, ...programs.flatMap(({ jobs }) => jobs)].filter(({ object }) => !existsSync(object))
  await pMap(missing, async ({ source, command: [compiler, ...flags], object }) => {
    await run(step, compiler, [...flags, '-c', source, '-o', `${object}.part`])
    renameSync(`${object}.part`, object)
  }, { concurrency: Number(JOBS) })

  const [linker, ...flags] = cuda.link
  await Promise.all(programs.map(({ jobs, output }) =>
    run(step, linker, [...flags, ...[...jobs, ...backend].map(({ object }) => object), ...cuda.libraries, ...output])))

  if (rehearse) return 'with the emulated back end'
  const spills = [...step.log.join('').matchAll(/(\d+) bytes spill stores/g)].map(([, bytes]) => Number(bytes))
  if (spills.length === 0) return 'the kernels were compiled earlier'
  return `${spills.length} kernels, of which ${spills.filter(Boolean).length} spill registers`
}
