import type { JSX } from 'preact'
import { useMemo, useState } from 'preact/hooks'
import type { Why } from '../../src/ui/server/api.ts'
import { useResource } from '../data/resource.ts'
import { Empty, Failed, Loading } from '../ui/states.tsx'
import { compare, type Fate } from './compare.ts'
import { PartList } from './part-list.tsx'
import { Shares } from './shares.tsx'

const FATES: readonly Fate[] = ['prefix', 'rewritten', 'removed', 'inserted', 'resent', 'appended']

/** How a request differs from the one numbered `previous`. What is unchanged is listed only when chosen. */
export function Difference({ id, why, previous }: { id: string; why: Why; previous: number }): JSX.Element {
  const { value: before, error, reload } = useResource<Why>(`/sessions/${id}/requests/${previous}/parts`)
  const [chosen, setChosen] = useState<string>()
  const changes = useMemo(() => before && compare(before.parts, why.parts), [before, why])
  if (error) return <Failed error={error} retry={reload} />
  if (!changes) return <Loading />
  const shares = FATES.flatMap((name) => {
    const those = changes.filter(({ fate }) => fate === name)
    return those.length > 0 ? { name, tone: name, bytes: those.reduce((sum, { part }) => sum + part.bytes, 0) } : []
  })
  const items = changes.filter(({ fate }) => (chosen ? fate === chosen : fate !== 'prefix' && fate !== 'resent'))
  return (
    <>
      <Shares label={`Against request ${previous}`} shares={shares} chosen={chosen} onChoose={setChosen} />
      {items.length === 0 ? (
        <Empty title="No part changed">It holds the same parts as request {previous}.</Empty>
      ) : (
        <PartList key={chosen} id={id} label="Differences" items={items} />
      )}
    </>
  )
}
