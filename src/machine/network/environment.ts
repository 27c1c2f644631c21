const STANDARD = ['HTTP_PROXY', 'HTTPS_PROXY', 'http_proxy', 'https_proxy']
/** The variables by which programs learn of a proxy. Any other that ends so is some application's own. */
const NAMES_PROXY = /^(?:(?:npm_config|yarn|pip|cargo|global_agent)_)?(?:(?:https?|all|ftp|grpc|rsync)_)?proxy$/i
const OWN_LOOPBACK = 'localhost,127.0.0.1,::1,0.0.0.0,.localhost'

/** `env` with the proxy at `url` in the place of the user's, whose URL may hold a password. With no `url`, with none. */
export function withProxy(env: Readonly<Record<string, string>>, url: string | undefined): Record<string, string> {
  const names = Object.keys(env).filter((name) => NAMES_PROXY.test(name) && !/^proxy$/i.test(name))
  const secret = names.flatMap((name) => (env[name]?.includes('@') ? env[name].trim() : []))
  const changed: Record<string, string> = {}
  for (const [name, value] of Object.entries(env)) {
    if (!names.includes(name)) changed[name] = secret.reduce((text, each) => text.replaceAll(each, url ?? ''), value)
  }
  if (!url) return changed
  for (const name of [...STANDARD, ...names]) changed[name] = url
  return Object.assign(changed, { NO_PROXY: OWN_LOOPBACK, no_proxy: OWN_LOOPBACK })
}
