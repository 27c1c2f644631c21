import type { Agent, Fold, Plugin, PluginContext, SlashCommand } from '../../api.ts'
import { createHarness, type Harness, type HarnessOptions } from '../../app/harness.ts'
import type { Session } from '../../app/session.ts'
import type { SessionOptions } from '../../app/settings.ts'
import { RepriseError } from '../../core/protocol/errors.ts'
import type { LiveEvent, SessionEvent } from '../../core/protocol/events.ts'
import { taskKey } from '../../core/protocol/tasks.ts'
import { oneLine } from '../../core/protocol/text.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { Transcript } from '../view/transcript.ts'
import { gist } from '../view/wording.ts'
import { draftStore } from './draft-store.ts'
import { Meter } from './meter.ts'
import type { Prompts } from './prompts.ts'

/** One open session, with the harness that runs it. `ctx` and `agent` are those of the plugin `console`. */
export interface Link {
  harness: Harness
  session: Session
  ctx: PluginContext
  agent: Agent
  transcript: Transcript
  meter: Meter
}

export interface Ears {
  prompts: Prompts | undefined
  commands: readonly SlashCommand[]
  event(event: SessionEvent): void
  live(event: LiveEvent): void
}

/** A harness that is ready to open one session. */
export interface Dock {
  harness: Harness
  /** Opens session `id`, or a new one. After a failure it can be asked again. */
  open(id: string | undefined, options: SessionOptions): Promise<Link>
}

/** Reads the config and loads the plugins. */
export async function dock(options: HarnessOptions & { store: SessionStore }, ears: Ears): Promise<Dock> {
  const fold: Fold<Transcript | undefined> = {
    init: () => new Transcript(),
    apply(transcript, event) {
      // Nobody reads a subagent's.
      if (event.type === 'session/start' && event.data.parent) return undefined
      transcript?.take(event)
      return transcript
    },
  }
  let opened: { ctx: PluginContext; agent: Agent } | undefined
  const plugin: Plugin = {
    name: 'console',
    after: ['*'],
    apply(ctx) {
      ctx.sessions.fold(fold)
      ears.prompts?.listen(ctx)
      // As this plugin comes last, they outrank another's of the same name.
      for (const command of ears.commands) ctx.commands.register(command)
      ctx.on('agent/opened', ({ agent }) => {
        if (!agent.state.parent) opened = { ctx, agent }
      })
      ctx.on('session/event', ({ agent, ...event }) => {
        if (!agent.state.parent) return ears.event(event)
        const progress = opened && progressOf(opened.agent, agent, event)
        if (progress) ears.live(progress)
      })
      ctx.on('agent/live', ({ agent, ...event }) => {
        if (agent.state.parent ? event.type === 'notice' : event.type !== 'delta') ears.live(event)
      })
    },
  }
  const plugins = [...(options.plugins ?? []), plugin]
  const harness = await createHarness({ ...options, plugins, store: draftStore(options.store) })
  return {
    harness,
    async open(id, settings) {
      const session = await (id === undefined ? harness.start(settings) : harness.resume(id, settings))
      const transcript = opened?.agent.id === session.id && opened.agent.view(fold)
      if (opened && transcript) return { harness, session, ...opened, transcript, meter: new Meter(opened.ctx.llm) }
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
