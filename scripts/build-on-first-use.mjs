// Builds the addon where npm skipped the install script, as npm 12 and --ignore-scripts do, and prints its path.
import { spawnSync } from 'node:child_process'
import { createHash, randomUUID } from 'node:crypto'
import { accessSync, constants, cpSync, existsSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from 'node:fs'
import { createRequire } from 'node:module'
import { homedir, tmpdir } from 'node:os'
import { delimiter, join } from 'node:path'

const root = join(import.meta.dirname, '..')
const sources = ['package.json', 'CMakeLists.txt', 'binding.gyp', 'scripts/build-native.mjs']
  .concat(readdirSync(join(root, 'native'), { recursive: true }).map(name => join('native', name)).sort())
  .filter(file => statSync(join(root, file)).isFile())

/** In the package if it may be written, and otherwise, as after `sudo npm install -g`, in the user's cache. @returns {string} */
function destination () {
  try {
    accessSync(root, constants.W_OK)
    return join(root, 'build/swimbird.node')
  } catch {
    const hash = sources.reduce((hash, file) => hash.update(readFileSync(join(root, file))), createHash('sha256'))
    const cache = process.env.XDG_CACHE_HOME || join(homedir(), '.cache')
    return join(cache, 'swimbird', `${process.arch}-${hash.digest('hex').slice(0, 16)}.node`)
  }
}

/** Works in a copy, so that two first starts cannot spoil each other's build. @param {string} addon @returns {boolean} */
function build (addon) {
  const copy = mkdtempSync(join(tmpdir(), 'swimbird-build-'))
  try {
    for (const file of sources) cpSync(join(root, file), join(copy, file))
    const env = { ...process.env, NODE_PATH: createRequire(import.meta.url).resolve.paths('cmake-js').join(delimiter) }
    if (spawnSync(process.execPath, [join(copy, 'scripts/build-native.mjs')], { env, stdio: ['ignore', 2, 2] }).status !== 0) return false
    const unfinished = `${addon}.${randomUUID()}`
    cpSync(join(copy, 'build/swimbird.node'), unfinished)
    renameSync(unfinished, addon)
    return true
  } finally {
    rmSync(copy, { recursive: true })
  }
}

const addon = destination()
if (!existsSync(addon)) {
  console.error('swimbird: building the native engine, as npm did not. This happens once, and takes a minute, or a few with CUDA.')
  // Ctrl-C ends the compiler, and this process stays to remove the copy.
  process.on('SIGINT', () => {})
  if (!build(addon)) process.exit(1)
}
console.log(addon)
