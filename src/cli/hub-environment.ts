// The variables that huggingface_hub reads, with its meanings.
import { existsSync, readFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'
import { hubHome, type HubSettings } from '../checkpoint/hub-settings.ts'

export function isOn (value: string | undefined): boolean {
  return /^(1|true|yes|on)$/i.test(value ?? '')
}

export function hubSettingsFromEnvironment (environment = process.env): HubSettings {
  // Compose files and Kubernetes often set a variable to nothing.
  const read = (...names: string[]): string | undefined => names.map(name => environment[name]?.trim()).find(Boolean)
  const readPath = (...names: string[]): string | undefined => read(...names)?.replace(/^~(?=\/|$)/, homedir())
  const cacheHome = readPath('XDG_CACHE_HOME')
  const home = readPath('HF_HOME') ?? (cacheHome === undefined ? undefined : join(cacheHome, 'huggingface'))
  const tokenFile = readPath('HF_TOKEN_PATH') ?? join(hubHome({ home }), 'token')
  const savedToken = (): string | undefined =>
    existsSync(tokenFile) ? readFileSync(tokenFile, 'utf8').trim() || undefined : undefined
  const givenToken = read('HF_TOKEN', 'HUGGING_FACE_HUB_TOKEN')
  return {
    home,
    cache: readPath('HF_HUB_CACHE', 'HUGGINGFACE_HUB_CACHE'),
    endpoint: read('HF_ENDPOINT'),
    // Read only when a download needs it: the file may be another user's.
    get token () { return givenToken ?? savedToken() },
    tokenFile: givenToken === undefined ? tokenFile : undefined,
    offline: isOn(read('HF_HUB_OFFLINE', 'TRANSFORMERS_OFFLINE')),
    useProxyVariables: read('HTTPS_PROXY', 'https_proxy', 'HTTP_PROXY', 'http_proxy') !== undefined,
    systemPromptUrl: read('SWIMBIRD_SYSTEM_PROMPT_URL'),
    notify: message => console.error(message)
  }
}
