import { RepriseError } from '../protocol/errors.ts'
import type { Preset } from './preset.ts'

/** The URL of `path` at a provider. `override` is the value of its `baseUrlEnv`. */
export function addressOf(provider: Preset, override: string | undefined, path: string): string {
  const given = override?.trim()
  if (!given && !provider.baseUrl) {
    const way = `Set ${provider.baseUrlEnv}, or its baseUrl in the config, to a URL like ${provider.exampleUrl}.`
    throw new RepriseError('CONFIG_INVALID', `this provider's address is your own, and is not set. ${way}`)
  }
  const url = provider.local
    ? localUrl(given || provider.baseUrl, provider.baseUrl)
    : URL.parse(given || provider.baseUrl)
  if (!url || !/^https?:$/.test(url.protocol)) {
    const where = given ? provider.baseUrlEnv : "the provider's baseUrl"
    throw new RepriseError('CONFIG_INVALID', `${where} must be a URL that starts with http:// or https://.`)
  }
  return withPath(url, path)
}

/** The address of `path` below `base`, with the query that `base` has. */
export function withPath(base: URL, path: string): string {
  const url = new URL(base)
  url.pathname = url.pathname.replace(/\/+$/, '') + path
  return url.href
}

/** Whether `url` leads to this machine, which a proxy elsewhere could not reach. */
export function isOnThisMachine(url: string): boolean {
  return /^(localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])$/.test(new URL(url).hostname)
}

/** Local servers are commonly named as `HOST`, `HOST:PORT` or an origin, as in `OLLAMA_HOST`. */
function localUrl(address: string, usual: string): URL | null {
  const bare = !address.includes('://')
  const url = URL.parse(bare ? `http://${address.replace(/^:(?=\d+$)/, '127.0.0.1:')}` : address)
  if (url && bare && !/:\d+(\/|$)/.test(address)) url.port = URL.parse(usual)?.port ?? ''
  if (url?.pathname === '/') url.pathname = '/v1'
  return url
}
