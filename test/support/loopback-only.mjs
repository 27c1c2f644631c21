// Preloaded into a server that would listen on every interface. It prints the address that the server got instead.
import { Server } from 'node:net'

const { listen } = Server.prototype
Server.prototype.listen = function (port) {
  return listen.call(this, Number(port), '127.0.0.1', () => console.log(`bound ${JSON.stringify(this.address())}`))
}
