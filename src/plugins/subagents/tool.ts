import {
  type Agent,
  canonicalModel,
  type DelegationService,
  type Fold,
  type Intent,
  type JsonObject,
  type PluginContext,
  type Spend,
  TASK_TOPIC,
  ToolError,
  type TurnResult,
  taskKey,
  usedIn,
} from '../../api.ts'
import type { NamedAgent } from './named.ts'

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
  worktree?: boolean
  resume?: string
}
type Report = Pick<TurnResult, 'answer' | 'reason' | 'message' | 'unanswered'> & {
  child: string
  spent: Spent[]
  merge?: string
}

/** The agents that other harnesses have built in, and that models therefore ask for. A named one wins. */
const STANDARD_AGENTS = new Map([
  ['general-purpose', { readOnly: false }],
  ['general', { readOnly: false }],
  ['explore', { readOnly: true }],
  ['plan', { readOnly: true }],
])
const READERS = ['read', 'grep', 'glob']
/** Longer than a child's own calls may take to stop, at every depth. */
const GRACE_MS = 30_000

/** Registers `subagent`. `namedOf` gives the agents that files describe. */
export function offerSubagents(
  ctx: PluginContext,
  limits: SubagentLimits,
  namedOf: (agent: Agent) => ReadonlyMap<string, NamedAgent>,
): void {
  ctx.sessions.fold(spending)
  ctx.sessions.fold(allowedProviders)
  ctx.sessions.fold(startedAs)

  function briefOf(args: Args, agent: Agent): { prompt: string; model?: string; tools?: string[]; readOnly: boolean } {
    // A child that is resumed keeps the bounds of the agent that it was started as.
    const name = agent.view(startedAs).get(args.resume ?? '') ?? args.agent
    const named = name === undefined ? undefined : namedOf(agent).get(name)
    const standard = named ? undefined : STANDARD_AGENTS.get(name?.toLowerCase() ?? '')
    if (name !== undefined && !named && !standard) {
      const known = [...namedOf(agent).keys()].join(', ') || 'none'
      throw invalid(`There is no agent "${name}". The named agents are: ${known}.`)
    }
    const had = ctx.tools.offer(agent).tools.map(({ name }) => name)
    const unknown = args.tools?.find((name) => !had.includes(name))
    if (unknown) throw invalid(`You have no tool "${unknown}" to pass on.`)
    const permitted = named?.choose(had)
    const tools = args.tools?.filter((name) => permitted?.includes(name) ?? true) ?? permitted
    const onlyReads = tools?.every((name) => READERS.includes(name))
    return {
      prompt: [
        args.agent === name && named?.instructions,
        args.prompt,
        'Your last message is your report to the agent that gave you this task.',
      ]
        .filter(Boolean)
        .join('\n\n'),
      model: args.model ?? named?.model,
      tools,
      readOnly: Boolean(
        args.read_only || (named ?? standard)?.readOnly || onlyReads || agent.state.settings.mode === 'plan',
      ),
    }
  }

  ctx.tools.register<Args, Report>({
    name: 'subagent',
    description:
      'Gives a task to a child agent and returns its report. It sees only your prompt, unless fork. ' +
      'Use it for broad searches and separable work. read_only or worktree children in one message run side by side.',
    parameters: {
      type: 'object',
      properties: {
        prompt: { type: 'string', minLength: 1 },
        agent: { type: 'string', description: 'A named agent' },
        model: { type: 'string', description: 'PROVIDER/MODEL' },
        tools: { type: 'array', items: { type: 'string' } },
        read_only: { type: 'boolean' },
        worktree: { type: 'boolean' },
        fork: { type: 'boolean' },
        resume: { type: 'string', description: 'The id of a child that did not finish' },
      },
      required: ['prompt'],
    },
    // Each of the child's calls is judged by itself. A reader names what it may read, to be ordered against writes.
    async intents(args, { agent }) {
      const { readOnly, model } = briefOf(args, agent)
      const { cwd, isLocal } = ctx.machine.of(agent)
      const folders = readOnly ? [cwd, ...(isLocal ? agent.state.settings.addDirs : [])] : []
      const provider = await otherProvider(ctx, agent, model)
      return [
        ...folders.map((resource) => ({ action: 'read', resource })),
        ...(provider ? [{ action: 'provider', resource: provider, readOnly: true }] : []),
      ]
    },
    barrier: ({ worktree }, intents) => !reads(intents) && (worktree ? 'worktree' : true),
    usesMachine: true,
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
      const worktree = (args.worktree ?? namedOf(agent).get(args.agent ?? '')?.worktree) && !reads(intents)
      if (worktree && !ctx.machine.of(agent).isLocal)
        throw invalid('There are no worktrees on this machine. Leave it out.')
      // It was scheduled as a reader or not, and runs as that.
      const task = {
        ...brief,
        readOnly: reads(intents),
        worktree,
        fork: args.fork,
        resume: args.resume,
        tool: 'subagent',
        key: callId,
        signal,
      }
      const id = args.resume ?? taskKey(agent.id, callId)
      if (args.agent !== undefined && !agent.view(startedAs).has(id))
        agent.record('started-as', { child: id, name: args.agent })
      await namedOf(agent)
        .get(args.agent ?? '')
        ?.hookInto(agent, id)
      const { result, agent: child, merge } = await delegation.run(agent, task)
      const { answer, reason, message, unanswered } = result
      return {
        answer,
        reason,
        message,
        unanswered,
        merge,
        child: child.id,
        spent: [...(child.view(spending).spent ?? [])],
      }
    },
    render({ answer, reason, message, child, merge }) {
      if (reason === 'completed') return merge ? `${answer}\n\n${merge}` : answer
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
  })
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

/** What one request used. They are not summed, since a price may depend on the prompt's length and on the hour. */
type Spent = Spend & JsonObject

/** What a child has used for its task, itself and through its own, and how many a session has started in this turn. */
const spending: Fold<{ spent?: Spent[]; children: number; questions: Set<string> }> = {
  cacheAs: 'spending',
  init: () => ({ children: 0, questions: new Set() }),
  apply(value, event) {
    const { type, data } = event
    // What came before a task was spent by a fork's original, or reported for an earlier task.
    if (type === 'inbox/queued' && data.topic?.startsWith(TASK_TOPIC)) value.spent = []
    if (type === 'turn/start') value.children = 0
    // A question is resumable too.
    if (type === 'tool/call' && data.card?.kind === 'question') value.questions.add(data.callId)
    if (type === 'tool/dispatched' && data.resumable && !value.questions.delete(data.callId)) value.children++
    value.spent?.push(...(usedIn(event) as Spent[]))
    return value
  },
}

/** The agent that each child was started as, if any. */
const startedAs: Fold<Map<string, string>> = {
  cacheAs: 'startedAs',
  init: () => new Map(),
  apply(names, { type, data }) {
    if (type !== 'plugin:subagents/started-as') return names
    const { child, name } = data as { child: string; name: string }
    return names.set(child, name)
  },
}

/** The other provider that each call of the open turn was allowed to use. */
const allowedProviders: Fold<ReadonlyMap<string, string>> = {
  cacheAs: 'allowedProviders',
  init: () => new Map(),
  apply(allowed, { type, data }) {
    if (type === 'turn/end' && allowed.size > 0) return new Map()
    if (type !== 'tool/dispatched') return allowed
    const intent = data.intents?.find(({ action }) => action === 'provider')
    return intent ? new Map(allowed).set(data.callId, intent.resource) : allowed
  },
}

/** Who would get the work of a subagent on `model`, unless they get that of `agent` already. */
async function otherProvider(ctx: PluginContext, agent: Agent, model?: string): Promise<string | undefined> {
  const own = agent.state.settings.model
  // A name with no provider is refused when the child opens.
  if (!model?.includes('/') || canonicalModel(model) === own) return undefined
  const [theirs, ours] = await Promise.all([recipientOf(ctx, canonicalModel(model)), recipientOf(ctx, own)])
  return theirs === ours || `${theirs}:cloud` === ours ? undefined : theirs
}

/** Ollama passes some models on to its own service. The name tells even if the server does not answer. */
async function recipientOf({ llm }: PluginContext, id: string): Promise<string> {
  const [provider = '', ...name] = id.split('/')
  const isRemote = /[:-]cloud$/i.test(id) || (await llm.facts(provider, name.join('/'))).remote
  return isRemote ? `${provider}:cloud` : provider
}
