import {
  type Agent,
  count,
  type Disposer,
  isWithin,
  oneLine,
  type PermissionsService,
  type PluginContext,
  type Tool,
  type ToolCall,
  ToolError,
  type Verdict,
} from '../../api.ts'
import { isSkillFile } from '../../core/policy/sensitive.ts'
import { withArguments } from '../../machine/prompt-arguments.ts'
import { PromptFolderReader } from '../../machine/prompt-folder-reader.ts'
import type { PromptFolder } from '../../machine/prompt-folders.ts'
import { findSkills, instructionsOf, listOf, type Skill } from './catalog.ts'

const TOPIC = 'list'

/** One session's skills, and all that is registered for them. */
export class SessionSkills {
  readonly #ctx: PluginContext
  readonly #agent: Agent
  readonly #reader: PromptFolderReader
  #skills: readonly Skill[] = []
  #registered: Disposer[] = []

  constructor(ctx: PluginContext, agent: Agent) {
    this.#ctx = ctx
    this.#agent = agent
    this.#reader = new PromptFolderReader(agent, () => ctx.get<PermissionsService>('permissions'))
  }

  get names(): string[] {
    return this.#skills.map(({ name }) => name)
  }

  /** Reads `sources` again, and follows what has changed. */
  async refresh(sources: readonly PromptFolder[]): Promise<void> {
    const skills = await findSkills(sources, this.#reader)
    if (JSON.stringify(skills) === JSON.stringify(this.#skills)) return
    this.#skills = skills
    for (const dispose of this.#registered) await dispose()
    this.#registered = this.#registerCommands()
    if (this.#forModel().length > 0) this.#registered.push(this.#ctx.tools.register(this.#tool()))
    // Policy knows the usual places. Only a skill that is linked in from elsewhere needs a word from here.
    const { cwd } = this.#agent
    const homes = [this.#ctx.host.env().HOME ?? cwd, cwd]
    const isOpen = ({ folder }: Skill): boolean =>
      isWithin(folder, cwd) || isWithin(folder, `${this.#ctx.host.home}/skills`) || isSkillFile(folder, homes)
    if (!skills.every(isOpen)) this.#registered.push(this.#ctx.on('tools/pre-execute', (call) => this.#judge(call)))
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
