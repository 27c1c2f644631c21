import { RepriseError } from './errors.ts'

/** An environment, which may name proxies. */
export type ProxyVariables = Readonly<Record<string, string | undefined>>

/** A proxy that the environment names. */
export interface ProxySetting {
  /** The variable, as the user spelt it. */
  variable: string
  /** Its scheme, host and port: safe to show. */
  origin: string
  /** The value of `Proxy-Authorization`, if its URL holds credentials. */
  authorization: string | undefined
}

/** A failure of the proxy or of its setting, not of the server behind it. */
export class ProxyError extends RepriseError {
  override name = 'ProxyError'
  readonly retryable: boolean

  constructor(message: string, retryable: boolean) {
    super('PROXY_FAILED', message)
    this.retryable = retryable
  }
}

/** The proxy that a request to `url` must take, if any. It throws a `ProxyError` for one that cannot be used. */
export function proxyFor(url: URL, env: ProxyVariables): ProxySetting | undefined {
  const variable = variableFor(url.protocol, env)
  if (!variable || isExempt(url, env.no_proxy?.trim() || env.NO_PROXY || '')) return undefined
  return readProxy(variable, env)
}

/** The proxies in force for https and for http, whatever the host. */
export function proxiesIn(env: ProxyVariables): ProxySetting[] {
  const variables = new Set(['https:', 'http:'].flatMap((protocol) => variableFor(protocol, env) ?? []))
  return [...variables].map((variable) => readProxy(variable, env))
}

/** Names a proxy in a message. */
export function proxyName({ origin, variable }: ProxySetting): string {
  return `the proxy ${origin} (${variable})`
}

/** The error for a proxy that answered `status` in place of passing a request on to `host`. */
export function proxyRefusal(proxy: ProxySetting, host: string, status: number): ProxyError {
  const name = proxyName(proxy)
  if (status === 407) {
    const fault = proxy.authorization ? 'refused the user and password' : 'wants a user and a password'
    const way = `Set ${proxy.variable} to a URL like http://USER:PASSWORD@HOST:PORT, with special characters percent-encoded.`
    return new ProxyError(`${name} ${fault} (407). ${way}`, false)
  }
  const passing = status >= 500 || status === 408 || status === 429
  const way = passing ? 'Check that the host is right and is up' : 'Have the host allowed there'
  const fault = passing ? 'could not' : 'refused to'
  return new ProxyError(`${name} ${fault} connect to ${host} (${status}). ${way}, or list it in NO_PROXY.`, passing)
}

function variableFor(protocol: string, env: ProxyVariables): string | undefined {
  const own = protocol === 'https:' ? ['https_proxy', 'HTTPS_PROXY'] : ['http_proxy', 'HTTP_PROXY']
  return [...own, 'all_proxy', 'ALL_PROXY'].find((name) => env[name]?.trim())
}

function readProxy(variable: string, env: ProxyVariables): ProxySetting {
  const text = env[variable]?.trim() ?? ''
  const scheme = /^([a-z][a-z\d+.-]*):\/\//i.exec(text)?.[1]?.toLowerCase()
  if (scheme && scheme !== 'http' && scheme !== 'https') {
    const way = `Name an http:// or https:// proxy in HTTPS_PROXY and HTTP_PROXY, or unset ${variable}.`
    throw new ProxyError(`${variable} names a ${scheme}:// proxy, which is not supported. ${way}`, false)
  }
  const url = URL.parse(scheme ? text : `http://${text}`)
  // An unescaped "/", "?" or "#" in a password would turn the user's name into the host.
  if (!url || `${url.pathname}${url.search}${url.hash}`.includes('@')) {
    const way = 'Write it like http://USER:PASSWORD@HOST:PORT, with special characters percent-encoded.'
    throw new ProxyError(`${variable} is not a URL. ${way}`, false)
  }
  const credentials = process.getBuiltinModule('node:querystring').unescape(`${url.username}:${url.password}`)
  const authorization = credentials === ':' ? undefined : `Basic ${Buffer.from(credentials).toString('base64')}`
  return { variable, origin: url.origin, authorization }
}

function isExempt(url: URL, list: string): boolean {
  const host = url.hostname.replace(/^\[|\]$|\.$/g, '')
  const port = url.port || (url.protocol === 'https:' ? '443' : '80')
  return (list.toLowerCase().match(/[^\s,]+/g) ?? []).some((entry) => {
    const [, name = entry, only = port] = /^\[(.+)\](?::(\d+))?$/.exec(entry) ?? /^([^:]+):(\d+)$/.exec(entry) ?? []
    return only === port && (name === '*' || covers(name, host))
  })
}

/** An address is covered by itself or a CIDR range; a name, by itself or a domain above it. */
function covers(entry: string, host: string): boolean {
  const { BlockList, isIP } = process.getBuiltinModule('node:net')
  const version = isIP(host)
  if (!version) return `.${host}`.endsWith(`.${entry.replace(/^\*?\.|\.$/g, '')}`)
  const [family, width] = version === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const)
  const [, network = '', bits = width] = /^([^/]+)(?:\/(\d+))?$/.exec(entry) ?? []
  if (isIP(network) !== version || Number(bits) > width) return false
  const range = new BlockList()
  range.addSubnet(network, Number(bits), family)
  return range.check(host, family)
}
