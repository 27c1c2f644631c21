import { basename } from 'node:path'
import { compareText, count, oneLine } from '../../api.ts'
import { isCommandName } from '../../core/protocol/slash.ts'
import { descriptionOf, flagField, type Markdown, textField } from '../../machine/front-matter.ts'
import { realPath } from '../../machine/paths.ts'
import type { PromptFolderReader } from '../../machine/prompt-folder-reader.ts'
import type { PromptFolder } from '../../machine/prompt-folders.ts'

const MAX_NAME = 64
/** Markdown in the source itself, other than the notes that any folder may have. */
const LOOSE_FILE = /^(?!(?:readme|agents|claude|license|changelog|contributing)\.md$).*\.md$/i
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

/** The skills in `sources`, by name. Of two with one name, the earlier source's counts. */
export async function findSkills(sources: readonly PromptFolder[], reader: PromptFolderReader): Promise<Skill[]> {
  const skills = new Map<string, Skill>()
  for (const source of sources) {
    for (const folder of reader.entries(source.path)) {
      const file = reader.entries(folder).find((path) => basename(path).toLowerCase() === 'skill.md')
      if (!file && LOOSE_FILE.test(basename(folder)))
        reader.skip(folder, 'a skill is a folder. Move it to NAME/SKILL.md')
      const skill = file && (await reader.read(source, file, (markdown) => skillOf(markdown, folder)))
      if (skill && !skills.has(skill.name)) skills.set(skill.name, skill)
    }
  }
  return [...skills.values()].sort((a, b) => compareText(a.name, b.name))
}

function skillOf(markdown: Markdown, folder: string): Skill {
  const description = descriptionOf(markdown)
  if (!description) throw new Error('it is empty')
  const name = [textField(markdown, 'name') ?? '', basename(folder).replace(/\s+/g, '-')]
    .map((each) => each.normalize())
    .find((each) => each.length <= MAX_NAME && isCommandName(each))
  if (!name) throw new Error(`it needs a name of at most ${MAX_NAME} letters, digits and hyphens`)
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
