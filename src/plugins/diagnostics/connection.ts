import { isRecord } from '../../api.ts'

const MAX_MESSAGE_BYTES = 32_000_000

/** The error with which a server answered a request. */
export class Refusal extends Error {
  readonly code: unknown

  constructor(error: unknown) {
    super('The language server refused a request.')
    this.code = isRecord(error) ? error.code : undefined
  }
}

/** JSON-RPC in the framing of the Language Server Protocol. */
export class Connection {
  readonly #write: (text: string) => void
  readonly #hear: (method: string, params: unknown) => unknown
  readonly #open = new Map<unknown, { resolve(result: unknown): void; reject(error: Error): void }>()
  #unread = Buffer.alloc(0)
  #lastId = 0

  /** `hear` gets the server's notifications and requests, and gives the answer to a request. */
  constructor(write: (text: string) => void, hear: (method: string, params: unknown) => unknown) {
    this.#write = write
    this.#hear = hear
  }

  notify(method: string, params: object): void {
    this.#send({ method, params })
  }

  /** It never settles if the server does not answer. */
  request(method: string, params: object): Promise<unknown> {
    const id = ++this.#lastId
    this.#send({ id, method, params })
    return new Promise((resolve, reject) => this.#open.set(id, { resolve, reject }))
  }

  /** Takes a piece of the server's output. It throws if that is not the protocol. */
  receive(chunk: Buffer): void {
    this.#unread = Buffer.concat([this.#unread, chunk])
    if (this.#unread.length > MAX_MESSAGE_BYTES) throw new Error('The language server sent too much.')
    for (let gap = this.#unread.indexOf('\r\n\r\n'); gap >= 0; gap = this.#unread.indexOf('\r\n\r\n')) {
      const length = /content-length: *(\d+)/i.exec(this.#unread.toString('latin1', 0, gap))?.[1]
      const end = gap + 4 + Number(length)
      if (this.#unread.length < end) return
      const message: unknown = length && JSON.parse(this.#unread.toString('utf8', gap + 4, end))
      if (!isRecord(message)) throw new Error('The language server does not speak the protocol.')
      this.#unread = this.#unread.subarray(end)
      this.#dispatch(message)
    }
  }

  #dispatch({ id, method, params, result, error }: Record<string, unknown>): void {
    if (typeof method === 'string') {
      const answer = this.#hear(method, params) ?? null
      if (id !== undefined) this.#send({ id, result: answer })
      return
    }
    if (error) this.#open.get(id)?.reject(new Refusal(error))
    else this.#open.get(id)?.resolve(result)
    this.#open.delete(id)
  }

  #send(message: object): void {
    const body = JSON.stringify({ jsonrpc: '2.0', ...message })
    this.#write(`Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`)
  }
}
