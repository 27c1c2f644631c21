import type { PluginContext } from '../../api.ts'
import { askUserTool } from './ask-user.ts'
import { askAboutPlan, exitPlanTool, refuseMisplacedPlan, tellMode, workingMode } from './plan-mode.ts'
import { recallTodos, todoList, todoTool } from './todo.ts'

export const name = 'planning'
export const replay = 'pure'

/** Gives the model a task list, a way to ask the user, and a way out of plan mode. */
export function apply(ctx: PluginContext): void {
  ctx.tools.register(todoTool)
  ctx.sessions.fold(todoList)
  // Last, so that it sees a compaction made at this same moment.
  ctx.on('agent/context', ({ agent }) => recallTodos(agent, ctx.name), { after: ['*'] })

  ctx.tools.register(askUserTool)

  ctx.tools.register(exitPlanTool)
  ctx.sessions.fold(workingMode)
  ctx.on('agent/context', ({ agent }) => tellMode(agent))
  // First, so that its reason, which names the coming mode, is the one that the person reads.
  ctx.on('tools/pre-execute', askAboutPlan, { before: ['*'] })
  ctx.tools.guard(refuseMisplacedPlan)
}
