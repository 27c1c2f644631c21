import { RepriseError } from '../../../core/protocol/errors.ts'
import { messagesOf } from '../../../core/protocol/state.ts'
import { printable } from '../../../core/protocol/text.ts'
import { apply, EMPTY } from '../../../core/session/fold.ts'
import { eventsOf } from '../../../history/lookup.ts'
import { rebuildRequest } from '../../../history/requests.ts'
import type { PlaceFlags } from '../flags.ts'
import { namedSession, rebuilding } from '../named-session.ts'
import { jsonLine, paintFor, print } from '../terminal.ts'
import { transcriptWriter } from '../transcript.ts'

/** `reprise show`. */
export async function show(name: string, flags: PlaceFlags & { full?: boolean }): Promise<number> {
  const { store, id } = await namedSession(name, flags)
  const linesOf = transcriptWriter(paintFor(process.stdout), flags.full === true)
  let state = EMPTY
  for await (const event of eventsOf(store, id)) {
    state = apply(state, event)
    if (flags.json) continue
    // The text needs no history, so a log of any size is shown in flat memory.
    state = { ...state, history: undefined }
    for (const line of linesOf(event)) await print(`${line}\n`)
  }
  if (flags.json) await print(jsonLine({ id, settings: state.settings, messages: messagesOf(state.history) }))
  else if (state.turn)
    await print(`[turn ${state.counts.turns} is still open: it is running, or "reprise run -r ${id}" finishes it]\n`)
  return 0
}

/** `reprise log`. */
export async function log(name: string, flags: PlaceFlags & { path?: boolean }): Promise<number> {
  const { store, id } = await namedSession(name, flags)
  if (flags.path) {
    const path = await store.locate(id)
    await print(flags.json ? jsonLine({ path }) : `${path}\n`)
    return 0
  }
  for await (const batch of store.read(id)) await print(batch.map((event) => jsonLine(event)).join(''))
  return 0
}

/** `reprise request`. */
export async function request(name: string, n: string, flags: PlaceFlags): Promise<number> {
  if (!/^\d+$/.test(n)) throw new RepriseError('USAGE', `"${n}" is not a request's number. They count from 1.`)
  const { store, id } = await namedSession(name, flags)
  const body = await rebuilding(flags, (findCodec) => rebuildRequest(store, id, Number(n), findCodec))
  await print(process.stdout.isTTY ? `${printable(Buffer.from(body).toString())}\n` : body)
  return 0
}
