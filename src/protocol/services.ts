import type { Agent } from './agent.ts'
import type { Intent } from './intents.ts'

/** The service `permissions`, for tools that learn only as they run what a call reaches. */
export interface PermissionsService {
  /**
   * A test for the absolute paths that must stay out of a result: those that are denied for reading, and those that
   * would ask. `judged` are the intents of the running call, whose own paths have been allowed.
   */
  hidden(agent: Agent, judged?: readonly Intent[]): (file: string) => boolean
  /** The files and folders that exist now and are denied for reading, as real paths. */
  denied(agent: Agent): Promise<string[]>
  /** Whether an allow rule names this host with no wildcard, which lets it lead to a private address. */
  namesHost(agent: Agent, host: string): boolean
  /** Some of the files below `folder` whose reading is denied or would ask: enough to give the verdict on all. */
  guardedBelow(agent: Agent, folder: string, depth: NonNullable<Intent['recursive']>): Promise<string[]>
}
