import type { EventData, EventDraft, SessionEvent } from '../../core/protocol/events.ts'
import { apply, EMPTY } from '../../core/session/fold.ts'
import { newSessionId } from '../../core/session/names.ts'
import type { SessionStore } from '../../core/session/store.ts'
import { builtInCodec } from '../../core/wire/codecs.ts'
import { type Bundle, invalidBundle, readBundle } from '../bundle.ts'
import { childOf } from '../family.ts'
import { disarm, type ImportPlace, writeSession } from '../fork.ts'
import { eventsOf } from '../lookup.ts'
import { verify } from '../requests.ts'

export interface Imported {
  id: string
  /** The id that it had in the bundle. */
  from: string
  subagents: string[]
  redacted: boolean
}

/** A session's new identity. */
type Identity = Pick<EventData['session/start'], 'id' | 'cwd' | 'parent' | 'ancestors'>
type Identities = ReadonlyMap<string, Identity>

/** Checks a bundle, and stores it as a new session of a workspace, with none of its rights or pending work. */
export async function importSession(
  store: SessionStore,
  file: string,
  place: ImportPlace,
  findCodec = builtInCodec,
): Promise<Imported> {
  const bundle = await readBundle(file)
  for (const { id } of bundle.redacted ? [] : bundle.members) {
    const { error } = await verify(bundle.store, id, findCodec).catch((error: Error) => ({ error }))
    if (error) throw invalidBundle(file, `in session ${id}, ${error.message}`)
  }
  const identities = identitiesOf(bundle, place.cwd)
  const made: string[] = []
  try {
    // Subagents go first: the session shows only once they are there, and is the newest.
    for (const [from, { id }] of [...identities].reverse()) {
      await writeSession(store, id, place.cwd, async (writer) => {
        const [source, target] = [await bundle.store.blobs(from), await store.blobs(id)]
        for (const hash of await bundle.store.listBlobs(from)) await target.put(await source.get(hash))
        let state = EMPTY
        for await (const event of eventsOf(bundle.store, from)) {
          writer.append(renamed(event, identities))
          state = apply(state, event)
        }
        const closing: EventDraft[] = [
          { type: 'session/origin', data: { kind: 'import', from } },
          ...disarm(state, place),
        ]
        for (const [at, draft] of closing.entries()) writer.append({ seq: state.seq + at, time: Date.now(), ...draft })
      })
      made.push(id)
    }
  } catch (error) {
    await Promise.allSettled(made.map((id) => store.remove(id)))
    throw error
  }
  const [id = '', ...subagents] = made.reverse()
  return { id, from: bundle.id, subagents, redacted: bundle.redacted }
}

function identitiesOf({ members }: Bundle, cwd: string): Identities {
  const identities = new Map<string, Identity>()
  for (const { id, parent } of members) {
    const above = parent === undefined ? undefined : identities.get(parent)
    const ancestors = above && [...(above.ancestors ?? []), above.id]
    identities.set(id, { id: newSessionId(), cwd, parent: above?.id, ancestors })
  }
  return identities
}

/** A subagent that the bundle lacks is forgotten, or its id could name a session of this machine. */
function renamed(event: SessionEvent, identities: Identities): SessionEvent {
  if (event.type === 'session/start') return { ...event, data: { ...event.data, ...identities.get(event.data.id) } }
  const child = childOf(event)
  if (event.type !== 'tool/result' || child === undefined) return event
  return { ...event, data: { ...event.data, details: { ...event.data.details, child: identities.get(child)?.id } } }
}
