import type { Agent, Fold, Plugin, PluginContext, SlashCommand } from '../../api.ts'
import { createHarness, type Harness, type HarnessOptions } from '../../app/harness.ts'
import type { Session } from '../../app/session.ts'
import type { SessionOptions } from '../../app/settings.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import type { LiveEvent, SessionEvent } from '../../core/protocol/events.ts'
import { taskKey } from '../../core/protocol/tasks.ts'
import { oneLine } from '../../core/protocol/text.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { CUT_OFF, Transcript } from '../view/transcript.ts'
import { gist } from '../view/wording.ts'
import { draftStore } from './draft-store.ts'
import { Meter } from './meter.ts'
import type { Prompts } from './prompts.ts'

/** One open session, with the harness that runs it. `ctx` and `agent` are those of the plugin `console`. */
export interface OpenSession {
  harness: Harness
  session: Session
  ctx: PluginContext
  agent: Agent
  transcript: Transcript
  meter: Meter
}

/** The conversation's part in a harness. */
interface Listener {
  prompts: Prompts | undefined
  commands: readonly SlashCommand[]
  onEvent(event: SessionEvent): void
  onLive(event: LiveEvent): void
  onTurnEnding(signal: AbortSignal): Promise<void>
}

/** A harness that is ready to open one session. */
interface Loaded {
  harness: Harness
  /** Opens session `id`, or a new one. After a failure it can be asked again. */
  open(id: string | undefined, options: SessionOptions): Promise<OpenSession>
}

/** Reads the config and loads the plugins. */
export async function loadHarness(
  options: HarnessOptions & { store: SessionStore },
  listener: Listener,
): Promise<Loaded> {
  const fold: Fold<Transcript | undefined> = {
    init: () => new Transcript(),
    apply(transcript, event) {
      // Nobody reads a subagent's.
      if (event.type === 'session/start' && event.data.parent) return undefined
      transcript?.take(event)
      return transcript
    },
  }
  let top: { ctx: PluginContext; agent: Agent } | undefined
  const plugin: Plugin = {
    name: 'console',
    after: ['*'],
    apply(ctx) {
      ctx.sessions.fold(fold)
      listener.prompts?.listen(ctx)
      // As this plugin comes last, they outrank another's of the same name.
      for (const command of listener.commands) ctx.commands.register(command)
      ctx.on('agent/opened', ({ agent }) => {
        if (!agent.state.parent) top = { ctx, agent }
      })
      ctx.on('session/event', ({ agent, ...event }) => {
        if (!agent.state.parent) return listener.onEvent(event)
        const progress = top && progressOf(top.agent, agent, event)
        if (progress) listener.onLive(progress)
      })
      for (const seam of ['agent/turn-stopping', 'agent/turn-halted'] as const)
        ctx.on(seam, ({ agent, signal }) => (agent.state.parent ? undefined : listener.onTurnEnding(signal)))
      ctx.on('agent/live', ({ agent, ...event }) => {
        if (agent.state.parent ? event.type === 'notice' : event.type !== 'delta') listener.onLive(event)
      })
    },
  }
  const plugins = [...(options.plugins ?? []), plugin]
  const harness = await createHarness({ ...options, plugins, store: draftStore(options.store) })
  return {
    harness,
    async open(id, settings) {
      const session = await (id === undefined ? harness.start(settings) : harness.resume(id, settings))
      const transcript = top?.agent.id === session.id && top.agent.view(fold)
      if (top && transcript) {
        // It ran in a process that is gone, or in the original of this fork.
        if (transcript.shell) top.agent.record('shell-ended', { output: '', ending: CUT_OFF })
        return { harness, session, ...top, transcript, meter: new Meter(top.ctx.llm) }
      }
      await session.close()
      const way = `Resume its parent, or read it with "reprise show ${session.id}".`
      throw new RepriseError('USAGE', `session ${session.id} is a subagent's. ${way}`)
    },
  }
}

/** A subagent's call, as a line of output of the call that started it. */
function progressOf(top: Agent, child: Agent, { type, data }: SessionEvent): LiveEvent | undefined {
  if (type !== 'tool/call') return undefined
  const branch = child.state.ancestors[1] ?? child.id
  const call = top.state.step?.calls.find(
    ({ block }) => taskKey(top.id, block.id) === branch || block.arguments.includes(branch),
  )
  return (
    call && { type: 'progress', callId: call.block.id, text: `${data.name} ${oneLine(gist(data.arguments), 200)}\n` }
  )
}
