import { dirname } from 'node:path'
import { type Intent, isPathIntent, isWithin } from '../protocol/intents.ts'
import { literalPath, type Places } from './path-pattern.ts'
import { literally } from './wildcard.ts'

/** Commands that run the project's own checks, where other arguments only pick what to check. */
const CHECKS =
  /^(?:(?:npm|pnpm|yarn|bun) (?:test|run [\w:.-]+)|(?:cargo|go|dotnet|mvn|gradle|swift|mix) (?:test|build|check|clippy|vet)|pytest)(?= |$)/

/** For a path outside the workspace: the folder that it is, or that a file which is read lies in. Never one that holds the home. */
export function folderGrant({ action, resource }: Intent, isFolder: boolean, places: Places): string | undefined {
  const folder = isFolder ? resource : dirname(resource)
  const isWide = isWithin(places.userHome, folder) || dirname(folder) === '/'
  return isWide || (!isFolder && action !== 'read') ? undefined : `${action}(${literalPath(folder, places.roots)}/**)`
}

/** The narrow rule that "always" saves for `intent`, or for a tool that declares none. Nothing if none is safe. */
export function grantFor(intent: Intent | undefined, tool: string, places: Places): string | undefined {
  if (!intent) return tool
  const { action, resource, opaque, certain } = intent
  if (resource.trim() !== resource || resource === '' || !/^[a-z\d_-]+$/.test(action)) return undefined
  if (isPathIntent(intent)) return `${action}(${literalPath(resource, places.roots)})`
  if (opaque || certain !== undefined) return undefined
  const check = action === 'bash' ? CHECKS.exec(resource)?.[0] : undefined
  return `${action}(${check ? `${check} *` : literally(resource)})`
}
