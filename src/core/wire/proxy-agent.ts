import type { Agent, AgentOptions, ClientRequest, OutgoingHttpHeaders } from 'node:http'
import type { Socket } from 'node:net'
import { checkServerIdentity } from 'node:tls'
import { HttpProxyAgent } from 'http-proxy-agent'
import { HttpsProxyAgent } from 'https-proxy-agent'
import { codeOf } from '../protocol/errors.ts'
import { ProxyError, type ProxySetting, proxyName, proxyRefusal } from '../protocol/user-proxy.ts'
import { isCertificateFault } from './failures.ts'

/** The request option whose signal ends a connection that is still being made. Node keeps `signal` from agents. */
export interface Connecting {
  connectSignal?: AbortSignal
}

type Target = Parameters<HttpsProxyAgent<string>['connect']>[1] & Connecting

type ProxyAgentClass = new (
  proxy: string,
  options: AgentOptions & { headers: OutgoingHttpHeaders; signal?: AbortSignal },
) => Agent & { connect(request: ClientRequest, target: Target): Promise<Socket> }

/** A pool of connections through `proxy`: tunnels if the targets are `secure`, else forwarded requests. */
export function proxyAgent(proxy: ProxySetting, secure: boolean, options: AgentOptions): Agent {
  // As a header, not in the URL, which the libraries print under DEBUG.
  const headers = proxy.authorization ? { 'Proxy-Authorization': proxy.authorization } : {}
  const Kind: ProxyAgentClass = secure ? HttpsProxyAgent<string> : HttpProxyAgent<string>
  const pool = new Kind(proxy.origin, { ...options, headers })

  // The libraries take a signal only for a whole agent, so each connection is made by an agent of its own.
  pool.connect = async (request: ClientRequest, target: Target): Promise<Socket> => {
    const { connectSignal, host = '', port } = target
    connectSignal?.throwIfAborted()
    const connecting = new AbortController()
    const abort = (): void => connecting.abort()
    let status = 200
    connectSignal?.addEventListener('abort', abort)
    request.once('proxyConnect', ({ statusCode = 200 }: { statusCode?: number }) => {
      status = statusCode
    })
    // Inside a tunnel, the certificate of an IP address would be checked against the proxy's name.
    const identity: { checkServerIdentity: typeof checkServerIdentity } = {
      checkServerIdentity: (_, certificate) => checkServerIdentity(host, certificate),
    }
    const socket = await new Kind(proxy.origin, { ...options, headers, signal: connecting.signal })
      .connect(request, { ...target, ...identity })
      .catch((error: unknown) => Promise.reject(unreachable(proxy, error)))
      .finally(() => connectSignal?.removeEventListener('abort', abort))
    if (status === 200) return socket
    socket.destroy()
    throw proxyRefusal(proxy, `${host}:${port}`, status)
  }
  return pool
}

function unreachable(proxy: ProxySetting, error: unknown): ProxyError {
  const code = codeOf(error) ?? 'it gave no HTTP answer'
  if (isCertificateFault(code)) {
    const way = "If a private authority signed it, name that authority's file in NODE_EXTRA_CA_CERTS."
    return new ProxyError(`the certificate of ${proxyName(proxy)} is not trusted (${code}). ${way}`, false)
  }
  if (/^(EPROTO|ERR_SSL)/.test(code)) {
    return new ProxyError(`${proxyName(proxy)} does not speak TLS. Most proxies' URLs start with http://.`, false)
  }
  const way = `Start it, or correct or unset ${proxy.variable}.`
  return new ProxyError(`${proxyName(proxy)} could not be reached (${code}). ${way}`, true)
}
