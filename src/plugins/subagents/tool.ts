import {
  type Agent,
  type DelegationService,
  type Intent,
  type PluginContext,
  type Tool,
  ToolError,
  type TurnResult,
} from '../../api.ts'
import type { NamedAgent } from './named.ts'
import { allowedProviders, otherProvider } from './provider.ts'
import { type Spent, spending } from './spending.ts'

export interface SubagentLimits {
  maxDepth: number
  maxPerTurn: number
}

type Args = {
  prompt: string
  agent?: string
  model?: string
  tools?: string[]
  read_only?: boolean
  fork?: boolean
  resume?: string
}
type Report = Pick<TurnResult, 'answer' | 'reason' | 'message' | 'unanswered'> & { child: string; spent: Spent[] }

const READERS = ['read', 'grep', 'glob']
/** Longer than a child's own calls may take to stop, at every depth. */
const GRACE_MS = 30_000

/** The `subagent` tool. `namedOf` gives the agents that files describe. */
export function subagentTool(
  ctx: PluginContext,
  limits: SubagentLimits,
  namedOf: (agent: Agent) => ReadonlyMap<string, NamedAgent>,
): Tool<Args, Report> {
  function briefOf(args: Args, agent: Agent): { prompt: string; model?: string; tools?: string[]; readOnly: boolean } {
    const named = args.agent === undefined ? undefined : namedOf(agent).get(args.agent)
    if (args.agent !== undefined && !named) {
      const known = [...namedOf(agent).keys()].join(', ') || 'none'
      throw invalid(`There is no agent "${args.agent}". The named agents are: ${known}.`)
    }
    const had = ctx.tools.offer(agent).tools.map(({ name }) => name)
    const unknown = args.tools?.find((name) => !had.includes(name))
    if (unknown) throw invalid(`You have no tool "${unknown}" to pass on.`)
    const permitted = named?.choose(had)
    const tools = args.tools?.filter((name) => permitted?.includes(name) ?? true) ?? permitted
    const onlyReads = tools?.every((name) => READERS.includes(name))
    return {
      prompt: [
        named?.instructions,
        args.prompt,
        'Your last message is your report to the agent that gave you this task.',
      ]
        .filter(Boolean)
        .join('\n\n'),
      model: args.model ?? named?.model,
      tools,
      readOnly: Boolean(args.read_only || named?.readOnly || onlyReads || agent.state.settings.mode === 'plan'),
    }
  }

  return {
    name: 'subagent',
    description:
      'Gives a task to a child agent and returns its report. It sees only your prompt, unless fork. ' +
      'Use it for broad searches and separable work. read_only children in one message run side by side.',
    parameters: {
      type: 'object',
      properties: {
        prompt: { type: 'string', minLength: 1 },
        agent: { type: 'string', description: 'A named agent' },
        model: { type: 'string', description: 'PROVIDER/MODEL' },
        tools: { type: 'array', items: { type: 'string' } },
        read_only: { type: 'boolean' },
        fork: { type: 'boolean' },
        resume: { type: 'string', description: 'The id of a child that did not finish' },
      },
      required: ['prompt'],
    },
    // Each of the child's calls is judged by itself. A reader names what it may read, to be ordered against writes.
    async intents(args, { agent }) {
      const { readOnly, model } = briefOf(args, agent)
      const folders = readOnly ? [agent.cwd, ...agent.state.settings.addDirs] : []
      const provider = await otherProvider(ctx, agent, model)
      return [
        ...folders.map((resource) => ({ action: 'read', resource })),
        ...(provider ? [{ action: 'provider', resource: provider, readOnly: true }] : []),
      ]
    },
    barrier: (_, intents) => !reads(intents),
    resumable: true,
    takesMasks: true,
    graceMs: GRACE_MS,
    async execute(args, { agent, callId, signal, intents }) {
      if (agent.state.ancestors.length >= limits.maxDepth)
        throw limit(`Subagents nest at most ${limits.maxDepth} deep.`)
      if (agent.view(spending).children > limits.maxPerTurn)
        throw limit(`A turn starts at most ${limits.maxPerTurn} subagents.`)
      const delegation = ctx.get<DelegationService>('delegation')
      if (!delegation) throw new ToolError('This harness cannot start sessions.')
      const brief = briefOf(args, agent)
      // After a crash the call is not judged again, though the session's model or the agent's file may have changed.
      const provider = await otherProvider(ctx, agent, brief.model)
      if (provider && agent.view(allowedProviders).get(callId) !== provider) {
        throw new ToolError(`The subagent would now run on ${provider}, which was not allowed. Call it again.`)
      }
      // It was scheduled as a reader or not, and runs as that.
      const task = {
        ...brief,
        readOnly: reads(intents),
        fork: args.fork,
        resume: args.resume,
        tool: 'subagent',
        key: callId,
        signal,
      }
      const { result, agent: child } = await delegation.run(agent, task)
      const { answer, reason, message, unanswered } = result
      return { answer, reason, message, unanswered, child: child.id, spent: [...child.view(spending).spent.values()] }
    },
    render({ answer, reason, message, child }) {
      if (reason === 'completed') return answer
      return {
        isError: true,
        content:
          `The subagent did not finish (${reason})${message ? `: ${message}` : '.'} To go on with it, pass resume: "${child}".\n${answer}`.trimEnd(),
      }
    },
    present: ({ agent, prompt }) => ({
      kind: 'report',
      verb: 'Delegate:',
      subject: agent ? `${agent}: ${prompt}` : undefined,
    }),
    details: ({ child, spent, unanswered }) => ({ child, spent, unanswered }),
  }
}

function reads(intents: readonly Intent[] | undefined): boolean {
  return intents?.some(({ action }) => action === 'read') ?? false
}

function invalid(message: string): ToolError {
  return new ToolError(message, { code: 'INVALID_ARGUMENTS' })
}

function limit(message: string): ToolError {
  return new ToolError(`${message} Do the work yourself.`, { code: 'SUBAGENT_LIMIT' })
}
