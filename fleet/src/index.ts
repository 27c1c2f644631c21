import type { RemoteStore } from 'reprise-harness'
import type { EvalFleet } from 'reprise-harness/kit'
import { answer, waiting } from './approvals.ts'
import { postgresStore } from './postgres/store.ts'
import { settingsOf } from './settings.ts'

export type { DatabaseOptions } from './postgres/database.ts'
export { type OwnedStore, type PostgresStore, postgresStore } from './postgres/store.ts'

/** A fleet's sessions, and the approvals that its parked tasks wait for. `reprise --store URL` comes here. */
export async function openStore(url: string): Promise<RemoteStore> {
  const store = await postgresStore(url)
  return {
    ...store,
    approvals: {
      waiting: async (id) => (await waiting(store.db, [id]))[0]?.prompt,
      async answer(id, prompt, given) {
        const question = (await waiting(store.db, [id])).find((each) => each.prompt.id === prompt)
        if (!question) return false
        const { withEngine } = await import('./temporal.ts')
        return withEngine(settingsOf({ store: url }), (engine) =>
          answer(store.db, question, given, () => engine.wake(store.db, id)),
        )
      },
    },
  }
}

/** The fleet of the environment, or of `dev`. `reprise eval --fleet` comes here. */
export async function openEvalFleet(say: (text: string) => void): Promise<EvalFleet> {
  return (await import('./eval/client.ts')).connect(settingsOf({}), say)
}
