import { homedir } from 'node:os'
import { join } from 'node:path'

export interface HubSettings {
  /** Defaults to https://huggingface.co. */
  endpoint?: string
  token?: string
  /** Where the token was read from, if it is a saved login. Only messages use it. */
  tokenFile?: string
  /** Defaults to ~/.cache/huggingface. */
  home?: string
  /** Where models go. Defaults to `hub` under `home`. */
  cache?: string
  /** Use only what is in the cache. */
  offline?: boolean
  /** Send requests through the proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY describe. */
  useProxyVariables?: boolean
  /** A mirror of the authors' file that holds their system prompt. */
  systemPromptUrl?: string
  /** Hears of a wait, of a refused token, and of a cached copy that serves in place of the hub's. */
  notify?: (message: string) => void
}

export interface DownloadOptions {
  hub?: HubSettings
  onDownloadProgress?: (file: string, bytes: number, totalBytes: number) => void
}

export function hubHome (settings: HubSettings): string {
  return settings.home ?? join(homedir(), '.cache', 'huggingface')
}
