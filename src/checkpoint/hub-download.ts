// Which files of a hub model to fetch, and in what order.
import { join } from 'node:path'
import pMap from 'p-map'
import { CheckpointError, messageOf } from './files.ts'
import { HubCache } from './hub-cache.ts'
import { HubClient, HubError, type RemoteFile } from './hub-client.ts'
import { CONFIG_FILE, SIDE_FILES } from './hub-files.ts'
import { type DownloadOptions, hubHome } from './hub-settings.ts'
import { readModelConfig } from './model-config.ts'
import { INDEX_FILE, readShardIndex, SINGLE_FILE } from './safetensors.ts'

const SMALL_FILES = [INDEX_FILE, ...SIDE_FILES]
const PARALLEL_FILES = 4

export interface HubDownloadOptions extends DownloadOptions {
  /** Called with the weights' size as BF16 before any of them is fetched. Throw to refuse the model. */
  checkWeightBytes?: (bytes: number) => Promise<void>
}

async function weightFiles (folder: string): Promise<string[]> {
  return [...((await readShardIndex(folder))?.keys() ?? [SINGLE_FILE])]
}

async function wholeSnapshot (cache: HubCache, revision: string): Promise<string | undefined> {
  const commit = await cache.commitOf(revision)
  const weights = (await cache.has(commit, SINGLE_FILE)) ? [] : await weightFiles(cache.snapshot(commit))
  for (const name of [CONFIG_FILE, 'tokenizer.json', ...weights]) {
    if (!(await cache.has(commit, name))) return undefined
  }
  return cache.snapshot(commit)
}

async function absentFrom (cache: HubCache, commit: string, names: string[]): Promise<string[]> {
  return (await pMap(names, async name => ((await cache.has(commit, name)) ? [] : [name]))).flat()
}

/** Whether each small file is cached or known not to exist. Another program may have fetched only those it needs. */
async function hasAllSmallFiles (cache: HubCache, commit: string): Promise<boolean> {
  const lacking = await cache.lacking(commit)
  return (await absentFrom(cache, commit, SMALL_FILES)).every(name => lacking.includes(name))
}

async function fetchSnapshot (
  client: HubClient,
  cache: HubCache,
  config: RemoteFile,
  options: HubDownloadOptions
): Promise<void> {
  const { commit } = config
  const folder = cache.snapshot(commit)
  const describe = (names: string[]): Promise<Array<RemoteFile | undefined>> =>
    pMap(names, name => client.describe(commit, name), { concurrency: 2 * PARALLEL_FILES })
  // The first failure stops the others, and all have let go of their files before it is thrown.
  const download = async (files: RemoteFile[]): Promise<void> => {
    const failure = new AbortController()
    await pMap(
      files,
      async file => {
        if (failure.signal.aborted) return
        await cache
          .add(client, file, failure.signal, bytes => options.onDownloadProgress?.(file.name, bytes, file.bytes))
          .catch((error: unknown) => failure.abort(error))
      },
      { concurrency: PARALLEL_FILES }
    )
    failure.signal.throwIfAborted()
  }

  if (!(await cache.has(commit, CONFIG_FILE))) await download([config])
  const { fields } = await readModelConfig(folder)
  await download((await describe(await absentFrom(cache, commit, SMALL_FILES))).filter(file => file !== undefined))
  await cache.setLacking(commit, await absentFrom(cache, commit, SMALL_FILES))

  if (await cache.has(commit, SINGLE_FILE)) return
  const names = await weightFiles(folder)
  if ((await absentFrom(cache, commit, names)).length === 0) return
  const single = names.includes(SINGLE_FILE) ? undefined : await client.describe(commit, SINGLE_FILE)
  const weights = (single === undefined ? await describe(names) : [single]).map((file, index) => {
    if (file === undefined) throw new CheckpointError(`The model has no ${names[index]}. Weights must be safetensors`)
    return file
  })
  const bytes = weights.reduce((sum, file) => sum + file.bytes, 0)
  await options.checkWeightBytes?.(
    (fields.values.dtype ?? fields.values.torch_dtype) === 'float32' ? bytes / 2 : bytes
  )
  await cache.checkRoomFor(weights)
  await download(weights)
}

/** Returns the model's folder in the cache. A whole copy there serves when the hub fails at any point. */
export async function downloadModel (
  repository: string,
  revision: string,
  options: HubDownloadOptions
): Promise<string> {
  const { hub = {} } = options
  const root = hub.cache ?? join(hubHome(hub), 'hub')
  const cache = new HubCache(root, repository)
  const cached = await wholeSnapshot(cache, revision)
  if (hub.offline === true) {
    if (cached !== undefined) return cached
    throw new CheckpointError(
      `${repository} is neither a folder nor whole in ${root}, and downloads are off ` +
        `(HF_HUB_OFFLINE). Run "swimbird pull ${repository}" where the hub can be reached`
    )
  }
  const cachedCommit = await cache.commitOf(revision)
  // A commit never changes.
  if (cached !== undefined && cachedCommit === revision && (await hasAllSmallFiles(cache, revision))) return cached

  const client = new HubClient(repository, hub, cached !== undefined)
  let config
  try {
    config = await client.describe(revision, CONFIG_FILE)
    if (config === undefined) {
      throw new HubError(`${repository} is not a folder, and the hub has no ${CONFIG_FILE} for it at ${revision}`)
    }
    await fetchSnapshot(client, cache, config, options)
    // Last, so that an update that breaks off leaves the earlier revision in use.
    await cache.setCommit(revision, config.commit)
    return cache.snapshot(config.commit)
  } catch (error) {
    // A new commit that is unsupported or does not fit is for the user to see to.
    if (cached === undefined || !(error instanceof HubError || config?.commit === cachedCommit)) throw error
    hub.notify?.(`Using the cached copy of ${repository}, at commit ${cachedCommit}: ${messageOf(error)}`)
    return cached
  } finally {
    await client.close()
  }
}
