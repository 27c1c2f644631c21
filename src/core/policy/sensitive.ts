import { basename } from 'node:path'
import { isWithin } from '../protocol/intents.ts'
import type { Places } from './path-pattern.ts'

/** Why a path is sensitive, and the text that an allow rule must hold to count as naming it. */
export interface Sensitivity {
  what: string
  marker: string
}

const SECRETS: readonly [RegExp, string][] = [
  [
    /(\.env)(?!\.(?:example|sample|template|dist|defaults)$)(?:rc|\.[^/]*)?$(?<!\.(?:[cm]?[jt]sx?|md))/i,
    'an environment file',
  ],
  [/\/(id_(?:rsa|dsa|ecdsa|ed25519))[^/]*$(?<!\.pub)/i, 'a private key'],
  [/(\.(?:pem|key|p12|pfx|ppk|jks|keystore))$(?<!\/(?:cacert|ca-bundle|roots|fullchain)\.pem)/i, 'a private key'],
  [/\/(\.(?:ssh|gnupg|aws|netrc|git-credentials))(?:\/|$)/i, 'a store of credentials'],
]

const OWN = "the agent's own configuration"

const CONTROLS: readonly [RegExp, string][] = [
  [/\/(\.git)(?:\/|$)/i, "part of git's internals"],
  [/\/(\.husky)(?:\/|$)/i, "among git's hooks"],
  [/\/(\.reprise|\.mcp\.json|\.claude(?=\/(?:settings[^/]*\.json|hooks)))(?:\/|$)/i, OWN],
]

/** Whether reading or writing `file` needs more than the mode's usual say. */
export function sensitivity(action: string, file: string, places: Places): Sensitivity | undefined {
  // What lies above the workspace does not make its files sensitive.
  const root = places.roots.find((folder) => isWithin(file, folder))
  if (isWithin(file, places.home) && !(root && root !== places.home && isWithin(root, places.home))) {
    if (action === 'read' && isOpenToRead(file, places)) return firstMatch(SECRETS, file.slice(places.home.length))
    return { what: 'in the home of Reprise', marker: basename(places.home) }
  }
  if (action === 'write' && places.controls?.includes(file)) return { what: OWN, marker: basename(file) }
  const path = root && root !== '/' ? file.slice(root.length) : file
  const match = firstMatch(action === 'write' ? [...SECRETS, ...CONTROLS] : SECRETS, path)
  // A workspace that holds the home does not make the user's own settings a project's files.
  const dotted =
    root &&
    isWithin(places.userHome, root) &&
    /^\/(\.[^/]+|Library(?=\/|$))/.exec(file.slice(places.userHome.length))?.[1]
  const isOpen = (): boolean => action === 'read' && (isOpenToRead(file, places) || places.isSoftware?.(file) === true)
  if (match || !dotted || !isWithin(file, places.userHome) || isOpen()) return match
  return { what: 'among your own settings', marker: dotted }
}

function firstMatch(patterns: readonly [RegExp, string][], path: string): Sensitivity | undefined {
  for (const [pattern, what] of patterns) {
    const marker = pattern.exec(path)?.[1]
    if (marker) return { what, marker }
  }
  return undefined
}

/** What is there for the model, though it may lie outside the workspace: parts of the home, and skills. */
export function isOpenToRead(file: string, { home, blobs, userHome, roots }: Places): boolean {
  const inHome = [
    blobs,
    `${home}/AGENTS.md`,
    `${home}/CLAUDE.md`,
    `${home}/skills`,
    `${home}/commands`,
    `${home}/agents`,
  ]
  return inHome.some((open) => open && isWithin(file, open)) || isSkillFile(file, [userHome, ...roots])
}

/** Whether `file` lies among the skills of one of `folders`, or of a folder above one. */
export function isSkillFile(file: string, folders: readonly string[]): boolean {
  const owner = /^(.*?\/)\.(?:agents|claude)\/skills(?:\/|$)/.exec(file)?.[1]
  return owner !== undefined && folders.some((folder) => `${folder}/`.startsWith(owner))
}
