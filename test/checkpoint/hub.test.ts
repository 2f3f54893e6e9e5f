import { execFile } from 'node:child_process'
import { existsSync, readdirSync, readFileSync, readlinkSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import t from 'tap'
import { resolveModel } from '../../src/checkpoint/resolve.ts'
import { hubSettingsFromEnvironment } from '../../src/cli/hub-environment.ts'
import { scratchFolder } from './copies.ts'
import { checksumOf, listen, REPOSITORY, startHub } from './mock-hub.ts'

const SHARD = 'model-00001-of-00002.safetensors'

async function setUp (t) {
  const hub = await startHub(t)
  const home = scratchFolder(t)
  const root = join(home, 'hub', 'models--example--bird')
  return {
    hub,
    home,
    root,
    pull: (settings = {}, options = {}) =>
      resolveModel(REPOSITORY, { hub: { endpoint: hub.endpoint, home, ...settings }, ...options }),
    assertWhole: ({ folder }) =>
      t.same(
        [...hub.files].filter(([name, data]) => !readFileSync(join(folder, name)).equals(data)),
        []
      ),
    assertNothingLooksWhole: () => {
      t.notOk(existsSync(join(root, 'snapshots', hub.commit, SHARD)))
      t.notOk(existsSync(join(root, 'blobs', checksumOf(SHARD, hub.files.get(SHARD)))))
      t.notOk(existsSync(join(root, 'refs', 'main')))
    }
  }
}

const breakAfter = bytes => (response, data) =>
  response.write(data.subarray(0, bytes), () => setTimeout(() => response.destroy(), 50))

t.test("downloads into huggingface_hub's layout, once, with the token going to the hub alone", async t => {
  const { hub, root, pull, assertWhole } = await setUp(t)
  hub.token = 'hf_test'
  await t.rejects(pull(), /401.*HF_TOKEN/)
  const progress = new Map()
  const model = await pull(
    { token: hub.token },
    { onDownloadProgress: (name, bytes, total) => progress.set(name, [bytes, total]) }
  )
  t.strictSame(model, { id: REPOSITORY, root: REPOSITORY, folder: join(root, 'snapshots', hub.commit) })
  assertWhole(model)
  t.equal(readFileSync(join(root, 'refs', 'main'), 'utf8'), hub.commit)
  for (const [name, data] of hub.files) {
    t.equal(readlinkSync(join(model.folder, name)), `../../blobs/${checksumOf(name, data)}`)
    t.strictSame(progress.get(name), [data.length, data.length])
  }
  t.equal(readdirSync(join(root, 'blobs')).length, hub.files.size)
  await pull({ token: hub.token })
  t.strictSame(
    hub.downloads.map(({ authorization }) => authorization),
    [undefined, undefined]
  )
})

t.test('offline, or with the hub down, only a whole copy serves', async t => {
  const { hub, pull } = await setUp(t)
  await t.rejects(pull({ offline: true }), /HF_HUB_OFFLINE.*swimbird pull example\/bird/)
  const model = await pull()
  hub.status = 503
  t.strictSame(await pull(), model)
  t.strictSame(await pull({ offline: true }), model)
  t.equal(
    (
      await resolveModel(`${REPOSITORY}@${hub.commit}`, {
        hub: { offline: true, cache: join(model.folder, '../../..') }
      })
    ).folder,
    model.folder
  )
})

t.test('a new commit reuses the files that did not change', async t => {
  const { hub, pull, assertWhole } = await setUp(t)
  await pull()
  hub.commit = 'b'.repeat(40)
  hub.files.set('system_prompt.txt', Buffer.from('New words.'))
  assertWhole(await pull())
  t.equal(hub.downloads.length, 2)
})

for (const honoursRanges of [true, false]) {
  t.test(`a broken connection is resumed (ranges ${honoursRanges ? 'honoured' : 'ignored'})`, async t => {
    const { hub, pull, assertWhole } = await setUp(t)
    hub.honoursRanges = honoursRanges
    hub.send = (response, data) => (hub.downloads.length <= 2 ? breakAfter(5000)(response, data) : response.end(data))
    assertWhole(await pull())
    t.equal(
      hub.downloads.some(({ start }) => start === 5000),
      honoursRanges
    )
  })
}

t.test('wrong bytes never get a name', async t => {
  const { hub, pull, assertWhole, assertNothingLooksWhole } = await setUp(t)
  hub.send = (response, data) => response.end(Buffer.from(data).fill(7, 100, 101))
  await t.rejects(pull(), /safetensors does not match its checksum/)
  assertNothingLooksWhole()
  hub.send = (response, data) => response.end(data)
  assertWhole(await pull())
})

t.test('a write that fails half way leaves a part, which the next run resumes', async t => {
  const { hub, home, pull, assertWhole, assertNothingLooksWhole } = await setUp(t)
  // A limit on file size fails a write as a full disk does.
  const script = `process.on('SIGXFSZ', () => {}); import('./src/checkpoint/resolve.ts').then(({ resolveModel }) =>
    resolveModel('${REPOSITORY}', { hub: ${JSON.stringify({ endpoint: hub.endpoint, home })} }))`
  const run = promisify(execFile)('sh', [
    '-c',
    'ulimit -f 1000; exec "$0" --import tsx -e "$1"',
    process.execPath,
    script
  ])
  await t.rejects(run, { stderr: /safetensors cannot be saved in .*EFBIG.*run again to resume/ })
  assertNothingLooksWhole()
  await t.rejects(pull({ offline: true }), /nor whole/)
  assertWhole(await pull())
  t.ok(hub.downloads.some(({ start }) => start >= 512_000))
})

t.test('downloads at once fetch each file once', async t => {
  const { hub, pull, assertWhole } = await setUp(t)
  hub.send = (response, data) => setTimeout(() => response.end(data), 300)
  for (const model of await Promise.all([pull(), pull(), pull()])) assertWhole(model)
  t.equal(hub.downloads.length, 2)
})

t.test('refused before any weight is fetched', async t => {
  const { hub, pull } = await setUp(t)
  hub.claimedBytes = 2 ** 50
  await t.rejects(
    pull(
      {},
      {
        checkWeightBytes: async bytes => {
          throw new Error(`${bytes} is too much`)
        }
      }
    ),
    { message: `${2 ** 51} is too much` }
  )
  await t.rejects(pull(), /The download needs 2097152\.0 GiB, but .* free/)
  hub.commit = 'c'.repeat(40)
  hub.files.set('config.json', Buffer.from('{"model_type": "llama"}'))
  await t.rejects(pull(), /model_type is "llama"/)
  hub.commit = '../../../escape'
  await t.rejects(pull({ cache: scratchFolder(t) }), /gave no commit/)
  await t.rejects(
    resolveModel('example/typo', { hub: { endpoint: hub.endpoint, home: scratchFolder(t) } }),
    /example\/typo is not a folder/
  )
  t.strictSame(hub.downloads, [])
})

for (const status of [429, 503, 401]) {
  t.test(`a whole copy serves, without a wait, wherever the hub starts to answer ${status}`, async t => {
    const { hub, pull } = await setUp(t)
    const model = await pull()
    const notices = []
    for (const [commit, answered] of [['a', 2], ['b', 2], ['b', 4], ['b', 14]] as const) {
      hub.commit = commit.repeat(40)
      hub.requests = []
      hub.intercept = () => hub.requests.length > answered && [status, { 'retry-after': 300 }]
      t.strictSame(await pull({ notify: notice => notices.push(notice) }), model)
    }
    t.same(notices.map(notice => /^Using the cached copy .* a{40}: .* answered (\d+)/.exec(notice)[1]), Array(4).fill(`${status}`))
  })
}

t.test('a pinned commit needs no request', async t => {
  const { hub, home, pull } = await setUp(t)
  const { folder } = await pull()
  hub.requests = []
  t.match(await resolveModel(`${REPOSITORY}@${hub.commit}`, { hub: { endpoint: hub.endpoint, home } }), { folder })
  t.same(hub.requests, [])
})

t.test('a rate limit is waited out, on HEAD and on GET, in each form that it is stated', async t => {
  const { hub, pull, assertWhole } = await setUp(t)
  const limits = [
    ['HEAD', 'config.json', { ratelimit: '"resolvers";r=0;t=0' }],
    ['HEAD', SHARD, { 'retry-after': new Date(0).toUTCString() }],
    ...Array(4).fill(['GET', SHARD, { 'retry-after': '0' }]),
    ['GET', SHARD, { 'retry-after': '1', ratelimit: '"resolvers";r=9;t=300' }]
  ]
  hub.intercept = ({ method, url }) => method === limits[0]?.[0] && url.endsWith(limits[0][1]) && [429, limits.shift()[2]]
  const notices = []
  assertWhole(await pull({ notify: notice => notices.push(notice) }))
  t.same(limits, [])
  t.same([notices[0], notices.at(-1)], Array(2).fill(`${hub.endpoint} answered 429. Trying again in 1 s.`))
})

t.test('a rate limit that does not lift ends in an error', async t => {
  const { hub, pull } = await setUp(t)
  hub.intercept = () => [429, { 'retry-after': 86_400 }]
  await t.rejects(pull(), /answered 429 .* asks for a wait of 86400 s/)
  hub.intercept = () => [429, { 'retry-after': 0 }]
  await t.rejects(pull(), /answered 429/)
  t.equal(hub.requests.length, 1 + 6)
})

t.test('a mirror that redirects to the hub is followed, without the token', async t => {
  const { hub, pull, assertWhole } = await setUp(t)
  const endpoint = await listen(t, ({ url }, response) => response.writeHead(308, { location: hub.endpoint + url }).end())
  assertWhole(await pull({ endpoint, token: 'hf_test' }))
  t.same([...hub.requests, ...hub.downloads].filter(({ authorization }) => authorization), [])
  hub.token = 'hf_test'
  await t.rejects(pull({ endpoint, token: hub.token, cache: scratchFolder(t) }), /token goes to HF_ENDPOINT alone/)
  hub.intercept = ({ url }) => [308, { location: endpoint + url }]
  await t.rejects(pull({ endpoint, cache: scratchFolder(t) }), /redirects more than 10 times/)
})

t.test('an expired login is named, and does not keep a public model away', async t => {
  const { hub, home, assertWhole } = await setUp(t)
  writeFileSync(join(home, 'token'), 'hf_expired\n')
  const notices = []
  const settings = hubSettingsFromEnvironment({ HF_HOME: home, HF_ENDPOINT: hub.endpoint })
  const pull = () => resolveModel(REPOSITORY, { hub: { ...settings, notify: notice => notices.push(notice) } })
  hub.token = 'hf_valid'
  await t.rejects(pull(), /refused the login saved in .*token, which may have expired. Run "hf auth login"/)
  hub.token = undefined
  hub.intercept = ({ headers }) => headers.authorization && [401]
  assertWhole(await pull())
  t.same(notices, Array(2).fill(`${hub.endpoint} refused the login saved in ${home}/token. Trying without it.`))
})

t.test('a cache from 0.1.0 serves as it is, and gains only the file that 0.1.0 did not fetch', async t => {
  const { hub, home, root, pull, assertWhole } = await setUp(t)
  // Its layout: no list of lacking files, and no settings for video.
  const { folder } = await pull()
  rmSync(join(root, '.swimbird'), { recursive: true })
  hub.files.set('video_preprocessor_config.json', Buffer.from('{}'))
  const pinned = () => resolveModel(`${REPOSITORY}@${hub.commit}`, { hub: { endpoint: hub.endpoint, home } })
  t.match(await pull({ offline: true }), { folder })
  hub.status = 503
  t.match(await pinned(), { folder })
  hub.status = undefined
  hub.requests = []
  assertWhole(await pinned())
  t.same(new Set(hub.requests.filter(({ method }) => method === 'GET').map(({ name }) => name)),
    new Set(['video_preprocessor_config.json']))
})
