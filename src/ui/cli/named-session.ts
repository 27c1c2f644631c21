import { withCodecs } from '../../app/codecs.ts'
import { homeOf } from '../../app/places.ts'
import { fileStore } from '../../core/session/file-store.ts'
import type { SessionStore } from '../../core/session/store.ts'
import type { FindCodec } from '../../core/wire/codec.ts'
import { findSession } from '../../history/lookup.ts'
import { harnessOptions, type PlaceFlags, workspaceOfFlags } from './flags.ts'

/** The store that a reading command is pointed at. */
export async function storeOfFlags({ store: url }: PlaceFlags): Promise<SessionStore> {
  return url ? (await import('../../app/store-url.ts')).openStore(url) : fileStore(homeOf(process.env))
}

/** A fleet's sessions belong to no folder of the user's, so none is assumed. */
export function spansFolders({ store, cwd }: PlaceFlags): boolean {
  return Boolean(store && !cwd)
}

/** The session that a command's `ID` names. Reading one needs no config, no plugin and no key. */
export async function namedSession(name: string, flags: PlaceFlags): Promise<{ store: SessionStore; id: string }> {
  const store = await storeOfFlags(flags)
  const cwd = spansFolders(flags) ? undefined : workspaceOfFlags(flags)
  return { store, id: await findSession(store, name, cwd) }
}

/** Runs `read`, which rebuilds requests, with the codecs that it turns out to need. */
export function rebuilding<T>(flags: PlaceFlags, read: (findCodec: FindCodec) => Promise<T>): Promise<T> {
  return withCodecs(() => harnessOptions(flags), read)
}
