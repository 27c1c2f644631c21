import { join } from 'node:path'
import { Connection } from '@temporalio/client'
import { type Server, startServer } from './server.ts'

/** Runs Temporal's development server on loopback, with its state in `folder`, and gives its address. */
export async function startTemporal(
  program: string,
  folder: string,
  port: number,
): Promise<Server & { address: string }> {
  const address = `127.0.0.1:${port}`
  const isReady = async (): Promise<unknown> => {
    const connection = await Connection.connect({ address, connectTimeout: '1 s' })
    return connection.workflowService.describeNamespace({ namespace: 'default' }).finally(() => connection.close())
  }
  const args = [
    ...['server', 'start-dev', '--headless', '--ip', '127.0.0.1', '--port', String(port)],
    ...['--db-filename', join(folder, 'temporal.db'), '--sqlite-pragma', 'journal_mode=WAL'],
    ...['--dynamic-config-value', 'frontend.enableServerVersionCheck=false'],
  ]
  const options = { log: join(folder, 'temporal.log'), env: { PATH: process.env.PATH, HOME: folder }, isReady }
  return { ...(await startServer([program, ...args], options)), address }
}
