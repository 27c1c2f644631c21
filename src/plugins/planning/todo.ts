import type { Agent, Fold, Tool } from '../../api.ts'

const STATUSES = ['pending', 'in_progress', 'completed'] as const
const TOPIC = 'todos'

type Todo = { content: string; status: (typeof STATUSES)[number] }

interface TodoList {
  todos: readonly Todo[]
  /** A summary may have replaced the call that wrote the list. */
  summarised: boolean
}

export const todoTool: Tool<{ todos: Todo[] }, Todo[]> = {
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
  init: () => ({ todos: [], summarised: false }),
  apply(list, event) {
    if (event.type === 'compaction/summary') return { ...list, summarised: true }
    if (event.type !== 'tool/result') return list
    const { name, target = name, isError, details } = event.data
    if (target !== todoTool.name || isError || !Array.isArray(details?.todos)) return list
    return { todos: details.todos as Todo[], summarised: false }
  },
}

/** Gives the open items back, word for word, once a compaction may have taken them. */
export function recallTodos(agent: Agent, plugin: string): void {
  const { todos, summarised } = agent.view(todoList)
  if (!summarised) return
  const lines = todos.filter(isOpen).map(({ content, status }) => `- [${status}] ${content}`)
  if (lines.length > 0) {
    agent.inject([`Your todo list: ${tally(todos)} Still open:`, ...lines].join('\n'), { topic: TOPIC })
  } else if (`plugin:${plugin}/${TOPIC}` in agent.state.topics) {
    // Standing context outlives a compaction, so an older list has to be withdrawn.
    agent.inject('Your todo list has no open items.', { topic: TOPIC })
  }
}

function isOpen({ status }: Todo): boolean {
  return status !== 'completed'
}

function tally(todos: readonly Todo[]): string {
  return `${todos.length - todos.filter(isOpen).length} of ${todos.length} completed.`
}
