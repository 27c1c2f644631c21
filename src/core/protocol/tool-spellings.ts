// Our tools as Claude Code spells them, in the rules, hooks and agent files that people bring along.

/** `action` is what a rule means that gives the tool a pattern. */
const TOOLS: readonly { name: string; spellings: readonly string[]; action?: string }[] = [
  { name: 'bash', spellings: ['Bash'], action: 'bash' },
  { name: 'read', spellings: ['Read'], action: 'read' },
  { name: 'write', spellings: ['Write'], action: 'write' },
  { name: 'edit', spellings: ['Edit', 'MultiEdit'], action: 'write' },
  { name: 'grep', spellings: ['Grep'], action: 'read' },
  { name: 'glob', spellings: ['Glob', 'LS'], action: 'read' },
  { name: 'skill', spellings: ['Skill'] },
  { name: 'web_fetch', spellings: ['WebFetch'], action: 'fetch' },
  { name: 'subagent', spellings: ['Task', 'Agent'] },
  { name: 'todo', spellings: ['TodoWrite'] },
  { name: 'ask_user', spellings: ['AskUserQuestion'] },
  { name: 'exit_plan', spellings: ['ExitPlanMode'] },
]

/** Every name for `tool`: Claude Code's usual one first, and ours last. */
export function namesOf(tool: string): string[] {
  return [...(TOOLS.find(({ name }) => name === tool)?.spellings ?? []), tool]
}

/** Whether `spelt` is a name for `tool`, in any case. */
export function isNameOf(tool: string, spelt: string): boolean {
  return namesOf(tool).some((name) => name.toLowerCase() === spelt.toLowerCase())
}

/** The action of the tool that is spelt so, so that a rule copied from elsewhere cannot silently match nothing. */
export function actionOf(spelt: string): string | undefined {
  return TOOLS.find(({ name }) => isNameOf(name, spelt))?.action
}
