import { createServer, type Server, type Socket } from 'node:net'
import type { Namespace } from './namespace.ts'
import { listeners, socketCounts, socketOwners } from './socket-table.ts'
import type { Streams } from './streams.ts'

const LOOPBACK = ['127.0.0.1', '::1']

/** Joins the two loopbacks: jobs' ports are forwarded to the user's, and the user's ports are mirrored in the sandbox. */
export class Ports {
  readonly #namespace: Namespace
  readonly #streams: Streams
  readonly #onMirror: (socket: Socket) => void
  /** By "HOST PORT". One that could not be opened is absent, and is tried again. */
  readonly #mirrors = new Map<string, Promise<Server | undefined>>()
  readonly #forwards = new Map<string, Server>()
  /** The job behind each listener in the sandbox, by inode, since finding it means reading the process table. */
  #owners = new Map<string, number | undefined>()
  #served = new Map<number, string[]>()
  #counts: string | undefined

  constructor(namespace: Namespace, streams: Streams, onMirror: (socket: Socket) => void) {
    this.#namespace = namespace
    this.#streams = streams
    this.#onMirror = onMirror
  }

  /** False if the host's sockets have very likely not changed since `mirror`. */
  get looksStale(): boolean {
    const counts = socketCounts('self')?.join()
    return counts === undefined || counts !== this.#counts
  }

  /** The user's own services, as "HOST PORT". */
  services(): string[] {
    const all = listeners('self').flatMap(({ hosts, port }) => hosts.map((host) => `${host} ${port}`))
    return all.filter((key) => !this.#forwards.has(key))
  }

  /** Listens in the sandbox wherever the user's services listen now, and nowhere else. */
  async mirror(): Promise<void> {
    this.#counts = socketCounts('self')?.join()
    const wanted = new Set(this.services())
    const closing = [...this.#mirrors].map(async ([key, server]) => {
      if (!wanted.has(key) && this.#mirrors.delete(key)) (await server)?.close()
    })
    for (const key of wanted) {
      if (this.#mirrors.has(key)) continue
      const opening = this.#namespace.listen(...placeOf(key)).then(
        (server) => this.#streams.serve(server, this.#onMirror),
        () => void this.#mirrors.delete(key),
      )
      this.#mirrors.set(key, opening)
    }
    await Promise.all([...closing, ...this.#mirrors.values()])
  }

  /** Listens on the user's loopback wherever the processes below `jobs` listen now, and nowhere else. */
  forward(jobs: readonly number[]): void {
    const inside = jobs.length > 0 ? listeners(this.#namespace.pid) : []
    const found = inside.some(({ inode }) => !this.#owners.has(inode)) ? socketOwners(jobs) : this.#owners
    this.#owners = new Map(inside.map(({ inode }) => [inode, found.get(inode)]))
    this.#served = new Map()
    for (const { port, hosts, inode } of inside) {
      if (jobs.includes(found.get(inode) ?? 0)) this.#served.set(port, [...(this.#served.get(port) ?? []), ...hosts])
    }
    // Both families, since browsers differ in which one "localhost" means.
    const wanted = [...this.#served.keys()].flatMap((port) => LOOPBACK.map((host) => `${host} ${port}`))
    for (const [key, server] of this.#forwards) {
      if (!wanted.includes(key) && this.#forwards.delete(key)) server.close()
    }
    for (const key of wanted) if (!this.#forwards.has(key) && !this.#mirrors.has(key)) this.#open(key)
  }

  #open(key: string): void {
    const [host, port] = placeOf(key)
    const server = this.#streams.serve(createServer(), (socket) => {
      const hosts = this.#served.get(port) ?? []
      void this.#streams.join(socket, this.#namespace.connect(hosts.includes(host) ? host : (hosts[0] ?? host), port))
    })
    this.#forwards.set(key, server)
    server.listen({ port, host, exclusive: true }).once('error', () => {
      if (this.#forwards.get(key) === server) this.#forwards.delete(key)
      server.close()
    })
  }
}

function placeOf(key: string): [host: string, port: number] {
  const [host = '', port] = key.split(' ')
  return [host, Number(port)]
}
