import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import http from 'node:http'
import net from 'node:net'
import path from 'node:path'
import tls from 'node:tls'
import { onTestFinished } from 'vitest'
import type { Trial } from './programs.ts'

export const OPENSSL: Trial = ['openssl', 'version']

/** Serves on loopback until the test ends. `open` holds the connections that are still there. */
export async function listen(server: net.Server) {
  const open = new Set<net.Socket>()
  server.on('connection', (socket) => {
    open.add(socket)
    socket.on('error', () => {}).on('close', () => open.delete(socket))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => {
    server.close()
    for (const socket of open) socket.destroy()
  })
  return { host: `127.0.0.1:${(server.address() as net.AddressInfo).port}`, open }
}

function splice(socket: net.Socket, port: number): void {
  const upstream = net.connect(port, '127.0.0.1')
  socket.pipe(upstream).pipe(socket)
  for (const end of [socket, upstream]) {
    end.on('error', () => {}).on('close', () => (end === socket ? upstream : socket).destroy())
  }
}

/** A proxy that reaches only loopback. It gives `answer` in place of passing a request on, if that is set. */
export async function proxyServer(answer?: number | 'silence') {
  const seen: { method: string; target: string; credentials: string }[] = []
  const note = ({ method, url, headers }: http.IncomingMessage) => {
    const credentials = Buffer.from(headers['proxy-authorization']?.slice(6) ?? '', 'base64').toString()
    seen.push({ method, target: url, credentials })
  }
  const server = http.createServer((request, response) => {
    note(request)
    if (answer === 'silence') return
    if (answer) return void response.writeHead(answer).end('No.')
    const { port, pathname } = new URL(request.url)
    const options = { host: '127.0.0.1', port, path: pathname, method: request.method, headers: request.headers }
    request.pipe(http.request(options, (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers))))
  })
  server.on('connect', (request, socket: net.Socket) => {
    note(request)
    if (answer === 'silence') return void socket.resume().on('end', () => socket.destroy())
    if (answer) return void socket.end(`HTTP/1.1 ${answer} No\r\n\r\n`)
    socket.write('HTTP/1.1 200 OK\r\n\r\n')
    splice(socket, Number(request.url.split(':').at(-1)))
  })
  return { ...(await listen(server)), seen }
}

/** TLS in front of the loopback server at `url`, with a new self-signed certificate for `name`. */
export async function tlsFront(folder: string, url: string, name = 'IP:127.0.0.1') {
  const [key, certificate] = [path.join(folder, 'key.pem'), path.join(folder, 'certificate.pem')]
  const request = 'req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test'.split(' ')
  const files = ['-keyout', key, '-out', certificate]
  execFileSync('openssl', [...request, '-addext', `subjectAltName=${name}`, ...files], { stdio: 'ignore' })
  const identity = { key: fs.readFileSync(key), cert: fs.readFileSync(certificate) }
  const server = tls.createServer(identity, (socket) => splice(socket, Number(new URL(url).port)))
  return { ...(await listen(server)), certificate }
}
