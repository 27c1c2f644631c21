import {
  type Agent,
  compareText,
  count,
  type Disposer,
  isCommandName,
  isWithin,
  oneLine,
  type PermissionsService,
  type PluginContext,
  type PromptFile,
  type Tool,
  type ToolCall,
  ToolError,
  type Verdict,
  withArguments,
} from '../../api.ts'

const TOPIC = 'list'
const MAX_NAME = 64
const LIST_LENGTH = 16_000
/** Descriptions are shortened, in these steps, before any skill is left out. */
const DESCRIPTION_LENGTHS = [1024, 400, 160, 60]

export interface Skill {
  name: string
  description: string
  body: string
  /** A real path. */
  folder: string
  isLinkedIn: boolean
  forModel: boolean
  forUser: boolean
}

/** One session's skills, and all that is registered for them. */
export class SessionSkills {
  readonly #ctx: PluginContext
  readonly #agent: Agent
  #skills: readonly Skill[] = []
  #registered: Disposer[] = []

  constructor(ctx: PluginContext, agent: Agent) {
    this.#ctx = ctx
    this.#agent = agent
  }

  get names(): string[] {
    return this.#skills.map(({ name }) => name)
  }

  /** Follows what has changed. Of two skills with one name, the first counts. */
  async refresh(found: readonly Skill[]): Promise<void> {
    const byName = new Map(found.toReversed().map((skill) => [skill.name, skill]))
    const skills = [...byName.values()].sort((a, b) => compareText(a.name, b.name))
    if (JSON.stringify(skills) === JSON.stringify(this.#skills)) return
    this.#skills = skills
    for (const dispose of this.#registered) await dispose()
    this.#registered = this.#registerCommands()
    if (this.#forModel().length > 0) this.#registered.push(this.#ctx.tools.register(this.#tool()))
    // Policy knows the usual places. Only a skill that is linked in from elsewhere needs a word from here.
    if (skills.some(({ isLinkedIn }) => isLinkedIn))
      this.#registered.push(this.#ctx.on('tools/pre-execute', (call) => this.#judge(call)))
  }

  /** Gives the model the list, unless it has just that list already. */
  tell(): void {
    const { topics, settings } = this.#agent.state
    const skills = settings.allowedTools?.includes('skill') === false ? [] : this.#forModel()
    if (skills.length > 0) {
      const lead = 'These are the skills now. When one fits the task, load it with the skill tool before you start.'
      this.#agent.inject(`${lead}\n${listOf(skills)}`, { topic: TOPIC })
    } else if (`plugin:${this.#ctx.name}/${TOPIC}` in topics) {
      this.#agent.inject('The skills that were listed earlier are gone.', { topic: TOPIC })
    }
  }

  #forModel(): Skill[] {
    return this.#skills.filter(({ forModel }) => forModel)
  }

  #registerCommands(): Disposer[] {
    const taken = new Set(this.#ctx.commands.list(this.#agent).map(({ name }) => name))
    return this.#skills
      .filter(({ name, forUser }) => forUser && !taken.has(name))
      .map((skill) =>
        this.#ctx.commands.register({
          name: skill.name,
          description: oneLine(skill.description, 200),
          run: (args) => instructionsOf(skill, withArguments(skill.body, args)),
        }),
      )
  }

  #tool(): Tool<{ name: string }, string> {
    return {
      name: 'skill',
      description: 'Loads one of the listed skills: its instructions, and the folder that holds its other files.',
      parameters: { type: 'object', properties: { name: { type: 'string' } }, required: ['name'] },
      output: { type: 'string' },
      intents: () => [],
      present: (_args, { value }) => ({
        kind: 'file',
        verb: 'Load the skill',
        summary: value && count(value.trim().split('\n').length, 'line'),
      }),
      execute: ({ name }) => {
        const skill = this.#skills.find((each) => each.name === name)
        if (skill?.forModel) return instructionsOf(skill, skill.body)
        if (skill) throw new ToolError(`Only the user can start the skill "${name}", by typing /${name}.`)
        throw new ToolError(`There is no skill "${oneLine(name, 80)}". There are:\n${listOf(this.#forModel())}`)
      },
    }
  }

  #judge({ intents }: ToolCall): Verdict | undefined {
    const isHidden = this.#ctx.get<PermissionsService>('permissions')?.hidden(this.#agent)
    const isOurs = (path: string): boolean =>
      this.#skills.some(({ folder }) => isWithin(path, folder)) && !isHidden?.(path)
    const onlyReadsSkills = intents?.length && intents.every((one) => one.action === 'read' && isOurs(one.resource))
    return onlyReadsSkills ? { kind: 'allow', reason: "it reads a skill's files" } : undefined
  }
}

export function skillOf(file: PromptFile): Skill {
  const { description, folder, isLinkedIn } = file
  if (!description) throw new Error('it is empty')
  const name = [file.text('name') ?? '', file.name.replace(/\s+/g, '-')]
    .map((each) => each.normalize())
    .find((each) => each.length <= MAX_NAME && isCommandName(each))
  if (!name) throw new Error(`it needs a name of at most ${MAX_NAME} letters, digits and hyphens`)
  return {
    name,
    description,
    body: file.body || description,
    folder,
    isLinkedIn,
    forModel: file.flag('disable-model-invocation') !== true,
    forUser: file.flag('user-invocable') !== false,
  }
}

/** One line for each skill, within a fixed budget. */
function listOf(skills: readonly Skill[]): string {
  let list = ''
  for (const length of DESCRIPTION_LENGTHS) {
    list = skills.map(({ name, description }) => `- ${name}: ${oneLine(description, length)}`).join('\n')
    if (list.length <= LIST_LENGTH) return list
  }
  const kept = list.slice(0, LIST_LENGTH).split('\n').slice(0, -1)
  return `${kept.join('\n')}\n[${count(skills.length - kept.length, 'more skill')} did not fit.]`
}

/** What the model reads of a skill once it is loaded. */
function instructionsOf({ name, folder }: Skill, body: string): string {
  const text = body.replace(/\$\{CLAUDE_SKILL_DIR\}/g, () => folder)
  return `Skill "${name}". Its relative paths start at ${folder}\n\n${text}`
}
