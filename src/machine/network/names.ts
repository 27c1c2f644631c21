// Name lookups in the sandbox. Each name gets a loopback address of its own, by which a connection then tells its host.
import { existsSync, writeFileSync } from 'node:fs'
import { hostname } from 'node:os'
import { join } from 'node:path'
import { specialKind } from '../../core/protocol/addresses.ts'
import { textAt } from '../inspect.ts'

/** Also where resolvers ask when there is no resolv.conf, or it is a link to nothing. */
export const NAME_SERVER = '127.0.0.1'

const HEADER_BYTES = 12
const TYPE_A = 1
const NO_SUCH_NAME = 3
const MAX_NAMES = 0xffff

/** The names that commands have looked up. */
export class Names {
  readonly #addresses = new Map<string, string>()
  readonly #names = new Map<string, string>()

  nameAt(address: string): string | undefined {
    return this.#names.get(address)
  }

  /** The reply to a DNS query, and the outside host that it gives an address to. Nothing for what is no query. */
  answer(query: Buffer): { reply: Buffer; host?: string; address?: string } | undefined {
    const labels: string[] = []
    let at = HEADER_BYTES
    for (let size = query[at]; size; size = query[at]) {
      labels.push(query.toString('latin1', at + 1, at + 1 + size))
      at += size + 1
    }
    if (at + 5 > query.length) return undefined
    const name = labels.join('.').toLowerCase()
    const isLocal = `.${name}`.endsWith('.localhost') || name === hostname().toLowerCase()
    const address = isLocal ? '127.0.0.1' : this.#addressOf(name)
    const isAnswered = address !== undefined && query.readUInt16BE(at + 1) === TYPE_A
    const header = [...query.subarray(0, 2), 0x81, 0x80 | (address ? 0 : NO_SUCH_NAME), 0, 1, 0, Number(isAnswered)]
    // It points back at the question's name, is of class IN, and may be kept for no time.
    const record = isAnswered
      ? [0xc0, HEADER_BYTES, 0, TYPE_A, 0, 1, 0, 0, 0, 0, 0, 4, ...address.split('.').map(Number)]
      : []
    const reply = Buffer.from([...header, 0, 0, 0, 0, ...query.subarray(HEADER_BYTES, at + 5), ...record])
    return isAnswered && !isLocal ? { reply, host: name, address } : { reply }
  }

  #addressOf(name: string): string | undefined {
    const known = this.#addresses.get(name)
    const number = this.#addresses.size + 1
    if (known || number > MAX_NAMES || !/^[\w.-]{1,253}$/.test(name) || /\.(invalid|arpa)$/.test(name)) return known
    const address = `127.77.${number >> 8}.${number & 0xff}`
    this.#addresses.set(name, address)
    this.#names.set(address, name)
    return address
  }
}

/** Writes to `folder` the files that lead every lookup to us, and gives them by the path that each stands in for. */
export function resolverFiles(folder: string): Record<string, string> {
  const changes: Record<string, (text: string) => string> = {
    'resolv.conf': () => `nameserver ${NAME_SERVER}\n`,
    'nsswitch.conf': (text) => text.replace(/^hosts:(?!\s*files\s+dns\s*$).*/m, 'hosts: files dns'),
    // A name that is listed with an outside address must be looked up too, since the sandbox cannot reach that.
    hosts: (text) =>
      text.replace(/^[ \t]*([\da-f.:]+)[ \t].*\n?/gim, (line, address: string) =>
        /^f[ef]0[02]::/i.test(address) || ['loopback', 'unspecified'].includes(specialKind(address) ?? '') ? line : '',
      ),
  }
  const files: Record<string, string> = {}
  for (const [name, change] of Object.entries(changes)) {
    const text = existsSync(`/etc/${name}`) ? textAt(`/etc/${name}`) : undefined
    if (text === undefined || change(text) === text) continue
    writeFileSync(join(folder, name), change(text))
    files[`/etc/${name}`] = join(folder, name)
  }
  return files
}
