// Twins are texts that look alike and that people and models type alike: they differ only in quotes, dashes, spaces,
// or in whether accents are composed.
import { basename, dirname } from 'node:path'
import type { Machine } from './machine.ts'

const LOOKALIKES: readonly [RegExp, string][] = [
  [/[\u2018-\u201b]/g, "'"],
  [/[\u201c-\u201f]/g, '"'],
  [/[\u2010-\u2015\u2212]/g, '-'],
  [/[\u00a0\u2000-\u200a\u202f\u205f\u3000]/g, ' '],
]
const MAY_HAVE_TWIN = /['" \-\x80-\uffff]/

/** The spelling that `text` shares with all its twins. */
export function plainSpelling(text: string): string {
  if (!/[\x80-\uffff]/.test(text)) return text
  return LOOKALIKES.reduce((spelt, [odd, usual]) => spelt.replace(odd, usual), text.normalize())
}

/** `path`, with the one twin that is there in place of each name that is not. This is what an intent should name. */
export async function realName(machine: Machine, path: string): Promise<string> {
  if (!MAY_HAVE_TWIN.test(path) || path.includes('\0') || (await machine.exists(path))) return path
  const [folder, name] = [dirname(path), basename(path)]
  const realFolder = await realName(machine, folder)
  const names = (await machine.list(await machine.resolve(realFolder))).map((entry) => entry.name)
  const [twin = name, another] = names.filter((other) => plainSpelling(other) === plainSpelling(name))
  const found = another === undefined ? twin : name
  if (realFolder === folder && found === name) return path
  return (folder === '.' && !found.startsWith('~') ? found : `${realFolder}/${found}`) + (path.endsWith('/') ? '/' : '')
}
