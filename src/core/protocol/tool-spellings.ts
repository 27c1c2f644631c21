// Our tools as Claude Code spells them, in the hooks and agent files that people bring along.

const SPELLINGS = new Map([
  ['bash', ['Bash']],
  ['read', ['Read']],
  ['write', ['Write']],
  ['edit', ['Edit', 'MultiEdit']],
  ['grep', ['Grep']],
  ['glob', ['Glob', 'LS']],
  ['skill', ['Skill']],
  ['web_fetch', ['WebFetch']],
  ['subagent', ['Task', 'Agent']],
  ['todo', ['TodoWrite']],
  ['ask_user', ['AskUserQuestion']],
  ['exit_plan', ['ExitPlanMode']],
])

/** Every name for `tool`: Claude Code's usual one first, and ours last. */
export function namesOf(tool: string): string[] {
  return [...(SPELLINGS.get(tool) ?? []), tool]
}
