import type { Agent, Answer, Fold, Mode, PluginContext, TodosService, Tool, ToolCall, Verdict } from '../api.ts'

export const name = 'planning'
export const replay = 'pure'

/** Gives the model a task list, a way to ask the user, and a way out of plan mode. */
export function apply(ctx: PluginContext): void {
  ctx.tools.register(todoTool)
  ctx.sessions.fold(todoList)
  // Last, so that it sees a compaction made at this same moment.
  ctx.on('agent/context', ({ agent }) => recallTodos(agent, ctx.name), { after: ['*'] })
  ctx.provide('todos', { reminder: (agent) => reminderOf(agent, ctx.name) } satisfies TodosService)

  ctx.tools.register(askUserTool)

  ctx.tools.register(exitPlanTool)
  ctx.sessions.fold(workingMode)
  ctx.on('agent/context', ({ agent }) => tellMode(agent))
  // First, so that its reason, which names the coming mode, is the one that the person reads.
  ctx.on('tools/pre-execute', askAboutPlan, { before: ['*'] })
  ctx.tools.guard(refuseMisplacedPlan)
}

const STATUSES = ['pending', 'in_progress', 'completed'] as const
const TOPIC = 'todos'

type Todo = { content: string; status: (typeof STATUSES)[number] }

interface TodoList {
  todos: readonly Todo[]
  /** A summary may have replaced the call that wrote the list. */
  summarised: boolean
}

const todoTool: Tool<{ todos: Todo[] }, Todo[]> = {
  name: 'todo',
  description: 'Replaces your whole task list. Use it for work of several steps, and update it as you go.',
  parameters: {
    type: 'object',
    properties: {
      todos: {
        type: 'array',
        items: {
          type: 'object',
          properties: { content: { type: 'string', minLength: 1 }, status: { type: 'string', enum: [...STATUSES] } },
          required: ['content', 'status'],
        },
      },
    },
    required: ['todos'],
  },
  intents: () => [],
  execute: ({ todos }) => todos.map(({ content, status }) => ({ content, status })),
  // The model has just written the items, so it is not made to read them again.
  render: (todos) => (todos.length > 0 ? `Saved. ${tally(todos)}` : 'The list is empty.'),
  details: (todos) => ({ todos }),
  present: (_args, { value }) => ({
    kind: 'tasks',
    verb: 'Update the todo list',
    subject: '',
    summary: value && `${value.length - value.filter(isOpen).length} of ${value.length} done`,
  }),
}

/** The list that the newest successful `todo` call wrote. */
export const todoList: Fold<TodoList> = {
  cacheAs: 'todoList',
  init: () => ({ todos: [], summarised: false }),
  apply(list, event) {
    if (event.type === 'compaction/summary') return { ...list, summarised: true }
    if (event.type !== 'tool/result') return list
    const { name, target = name, isError, details } = event.data
    if (target !== todoTool.name || isError || !Array.isArray(details?.todos)) return list
    return { todos: details.todos as Todo[], summarised: false }
  },
}

/** Gives the open items back, word for word, at the step after a compaction. */
function recallTodos(agent: Agent, plugin: string): void {
  const reminder = agent.view(todoList).summarised && reminderOf(agent, plugin)
  if (reminder) agent.inject(reminder, { topic: TOPIC })
}

function reminderOf(agent: Agent, plugin: string): string | undefined {
  const { todos } = agent.view(todoList)
  const lines = todos.filter(isOpen).map(({ content, status }) => `- [${status}] ${content}`)
  if (lines.length > 0) return [`Your todo list: ${tally(todos)} Still open:`, ...lines].join('\n')
  // Standing context outlives a compaction, so an older list has to be withdrawn.
  return `plugin:${plugin}/${TOPIC}` in agent.state.topics ? 'Your todo list has no open items.' : undefined
}

function isOpen({ status }: Todo): boolean {
  return status !== 'completed'
}

function tally(todos: readonly Todo[]): string {
  return `${todos.length - todos.filter(isOpen).length} of ${todos.length} completed.`
}

const UNANSWERED = 'Nobody is here to answer. Decide for yourself, go on, and say in your answer what you assumed.'

const askUserTool: Tool<{ question: string; choices?: string[] }, Partial<Answer>> = {
  name: 'ask_user',
  description:
    'Asks the user one question and waits. Only for a decision that is theirs and that you cannot look up. ' +
    'They may pick a choice or answer freely.',
  parameters: {
    type: 'object',
    properties: {
      question: { type: 'string', minLength: 1 },
      choices: { type: 'array', items: { type: 'string', minLength: 1 } },
    },
    required: ['question'],
  },
  intents: () => [],
  barrier: true,
  // A question that a crash left unanswered is asked again.
  resumable: true,
  async execute({ question, choices = [] }, { agent, signal }) {
    const reply = await agent.question({ question, choices, signal })
    // A question that was cancelled is not one that found nobody there.
    signal.throwIfAborted()
    return reply ?? {}
  },
  render: ({ answer }) => (answer === undefined ? UNANSWERED : `The user answered: ${answer}`),
  details: ({ answer, channel }) => (answer === undefined ? undefined : { answer, ...(channel && { channel }) }),
  present: (_args, { value }) => ({
    kind: 'question',
    verb: 'Ask:',
    summary: value?.answer === undefined ? 'nobody answered' : undefined,
    text: value?.answer,
  }),
}

const MODE_LINES: Record<Mode, string> = {
  plan: 'Mode: plan. You can read and run commands, but change nothing.',
  ask: "Mode: ask. Edits and commands that change things need the user's approval.",
  auto: "Mode: auto. You can edit the workspace and run sandboxed commands; the rest needs the user's approval.",
  full: 'Mode: full. Calls run without approval, unless a rule says otherwise.',
}
const HOW_TO_PLAN =
  'Investigate, then call exit_plan with your plan. If nobody is there to approve it, give the whole plan as your answer.'

/** The mode that an approved plan leads to: the session's newest other than `plan`. */
const workingMode: Fold<Mode> = {
  cacheAs: 'workingMode',
  init: () => 'auto',
  apply: (mode, { type, data }) => (type === 'session/settings' && data.mode !== 'plan' ? data.mode : mode),
}

const exitPlanTool: Tool<{ plan: string }, string> = {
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
function tellMode(agent: Agent): void {
  const { mode } = agent.state.settings
  const line = mode === 'plan' && !agent.state.parent ? `${MODE_LINES.plan} ${HOW_TO_PLAN}` : MODE_LINES[mode]
  agent.inject(line, { topic: 'mode' })
}

/** A firm ask outranks every allow, so no rule or grant can stand in for the person. */
function askAboutPlan({ name, agent }: ToolCall): Verdict | undefined {
  if (name !== exitPlanTool.name) return undefined
  return { kind: 'ask', reason: `the plan would be carried out in ${agent.view(workingMode)} mode` }
}

/** As a guard it runs before anyone is asked, and again afterwards, when the mode may have changed. */
function refuseMisplacedPlan({ name, agent }: ToolCall): string | undefined {
  if (name !== exitPlanTool.name) return undefined
  const { parent, settings } = agent.state
  if (parent) return 'a subagent cannot change the mode. Give your plan as your answer.'
  if (settings.mode === 'plan') return undefined
  return `the mode is ${settings.mode}, not plan, so no plan needs approval. Go on with the task.`
}
