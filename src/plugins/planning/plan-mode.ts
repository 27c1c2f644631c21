import type { Agent, Fold, Mode, Tool, ToolCall, Verdict } from '../../api.ts'

const MODE_LINES: Record<Mode, string> = {
  plan: 'Mode: plan. You can read and run commands, but change nothing.',
  ask: "Mode: ask. Edits and commands that change things need the user's approval.",
  auto: "Mode: auto. You can edit the workspace and run sandboxed commands; the rest needs the user's approval.",
  full: 'Mode: full. Calls run without approval, unless a rule says otherwise.',
}
const HOW_TO_PLAN =
  'Investigate, then call exit_plan with your plan. If nobody is there to approve it, give the whole plan as your answer.'

/** The mode that an approved plan leads to: the session's newest other than `plan`. */
export const workingMode: Fold<Mode> = {
  init: () => 'auto',
  apply: (mode, { type, data }) => (type === 'session/settings' && data.mode !== 'plan' ? data.mode : mode),
}

export const exitPlanTool: Tool<{ plan: string }, string> = {
  name: 'exit_plan',
  description: 'In plan mode only: shows the user your plan, in Markdown. If they approve it, plan mode ends.',
  parameters: { type: 'object', properties: { plan: { type: 'string', minLength: 1 } }, required: ['plan'] },
  intents: () => [],
  // The calls after it are judged in the new mode, and those before it in the old.
  barrier: true,
  preview: ({ plan }) => ({ kind: 'plan', text: plan }),
  present: () => ({ kind: 'plan', verb: 'Carry out the plan', subject: '', input: 'plan', summary: 'approved' }),
  execute(_args, { agent }) {
    const mode = agent.view(workingMode)
    agent.setMode(mode)
    return `The user approved the plan, and the mode is now ${mode}. Carry it out.`
  },
}

/** Tells the model its mode in a message, so that a change leaves the cached prompt as it is. */
export function tellMode(agent: Agent): void {
  const { mode } = agent.state.settings
  const line = mode === 'plan' && !agent.state.parent ? `${MODE_LINES.plan} ${HOW_TO_PLAN}` : MODE_LINES[mode]
  agent.inject(line, { topic: 'mode' })
}

/** A firm ask outranks every allow, so no rule or grant can stand in for the person. */
export function askAboutPlan({ name, agent }: ToolCall): Verdict | undefined {
  if (name !== exitPlanTool.name) return undefined
  return { kind: 'ask', reason: `the plan would be carried out in ${agent.view(workingMode)} mode` }
}

/** As a guard it runs before anyone is asked, and again afterwards, when the mode may have changed. */
export function refuseMisplacedPlan({ name, agent }: ToolCall): string | undefined {
  if (name !== exitPlanTool.name) return undefined
  const { parent, settings } = agent.state
  if (parent) return 'a subagent cannot change the mode. Give your plan as your answer.'
  if (settings.mode === 'plan') return undefined
  return `the mode is ${settings.mode}, not plan, so no plan needs approval. Go on with the task.`
}
