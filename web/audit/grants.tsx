import type { JSX } from 'preact'
import type { Grant } from '../../src/ui/server/api.ts'
import { visible } from '../../src/ui/view/visible.ts'
import { ago } from '../../src/ui/view/wording.ts'
import { useAction } from '../data/action.ts'
import { post } from '../data/api.ts'
import { useResource } from '../data/resource.ts'
import { Fault } from '../ui/fault.tsx'

/** The rules that "always" has saved for a workspace, each of which can be revoked. */
export function Grants({ workspace, version }: { workspace: string; version: unknown }): JSX.Element {
  const grants = useResource<Grant[]>(`/grants?workspace=${encodeURIComponent(workspace)}`, version)
  const { run, isPending, error } = useAction()
  const revoke = (rule: string): Promise<void> =>
    run(() => post('/grants/revoke', { workspace, rule }).then(grants.reload))
  return (
    <section class="audit-grants" aria-label="Grants">
      <h2>Grants in this project</h2>
      <p class="muted">
        {grants.value?.length === 0
          ? 'None. Answering “always” to an approval saves one.'
          : 'These calls run without asking, in every session here.'}
      </p>
      <Fault error={error ?? grants.error} />
      <ul>
        {grants.value?.map(({ rule, time }) => (
          <li key={rule}>
            <div>
              <code>{visible(rule)}</code>
              <small>{ago(time)}</small>
            </div>
            <button
              type="button"
              aria-label={`Revoke ${visible(rule)}`}
              disabled={isPending}
              onClick={() => revoke(rule)}
            >
              Revoke
            </button>
          </li>
        ))}
      </ul>
    </section>
  )
}
