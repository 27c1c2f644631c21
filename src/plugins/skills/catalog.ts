import { existsSync, readdirSync } from 'node:fs'
import { basename, join } from 'node:path'
import { descriptionOf, flagField, readFromShelf, type Shelf, textField } from '../../host/front-matter.ts'
import { realPath } from '../../host/paths.ts'
import { compareText, count, oneLine } from '../../protocol/text.ts'
import { messageOf } from '../api.ts'

const NAME = /^[\w.:-]{1,64}$/
const LIST_LENGTH = 16_000
/** Descriptions are shortened, in these steps, before any skill is left out. */
const DESCRIPTION_LENGTHS = [1024, 400, 160, 60]

export interface Skill {
  name: string
  description: string
  body: string
  /** A real path. */
  folder: string
  forModel: boolean
  forUser: boolean
}

/** The skills on `shelves`, by name. Of two with one name, the earlier shelf's counts. */
export async function findSkills(
  shelves: readonly Shelf[],
  isHidden: (file: string) => boolean,
  skip: (path: string, why: string) => void,
): Promise<Skill[]> {
  const skills = new Map<string, Skill>()
  for (const shelf of shelves) {
    for (const folder of foldersIn(shelf, skip)) {
      const file = join(folder, 'SKILL.md')
      if (!existsSync(file) || isHidden(file) || isHidden(realPath(file))) continue
      const skill = await readSkill(shelf, folder, file).catch((error) => skip(file, messageOf(error)))
      if (skill && !skills.has(skill.name)) skills.set(skill.name, skill)
    }
  }
  return [...skills.values()].sort((a, b) => compareText(a.name, b.name))
}

function foldersIn({ path }: Shelf, skip: (path: string, why: string) => void): string[] {
  try {
    return readdirSync(path)
      .sort()
      .map((entry) => join(path, entry))
  } catch (error) {
    skip(path, messageOf(error))
    return []
  }
}

async function readSkill(shelf: Shelf, folder: string, file: string): Promise<Skill> {
  const markdown = await readFromShelf(shelf, file)
  const description = descriptionOf(markdown)
  if (!description) throw new Error('it is empty')
  const name = [textField(markdown, 'name'), basename(folder)].find((each) => each && NAME.test(each))
  if (!name) throw new Error('it needs a name of at most 64 ASCII letters, digits and hyphens')
  return {
    name,
    description,
    body: markdown.body || description,
    folder: realPath(folder),
    forModel: flagField(markdown, 'disable-model-invocation') !== true,
    forUser: flagField(markdown, 'user-invocable') !== false,
  }
}

/** One line for each skill, within a fixed budget. */
export function listOf(skills: readonly Skill[]): string {
  let list = ''
  for (const length of DESCRIPTION_LENGTHS) {
    list = skills.map(({ name, description }) => `- ${name}: ${oneLine(description, length)}`).join('\n')
    if (list.length <= LIST_LENGTH) return list
  }
  const kept = list.slice(0, LIST_LENGTH).split('\n').slice(0, -1)
  return `${kept.join('\n')}\n[${count(skills.length - kept.length, 'more skill')} did not fit.]`
}

/** What the model reads of a skill once it is loaded. */
export function instructionsOf({ name, folder }: Skill, body: string): string {
  const text = body.replace(/\$\{CLAUDE_SKILL_DIR\}/g, () => folder)
  return `Skill "${name}". Its relative paths start at ${folder}\n\n${text}`
}
