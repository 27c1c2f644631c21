import fc from 'fast-check'

const place = fc.noBias(fc.nat(100_000))

/** Values that code which trusts its input trips over. */
const awkward = fc.oneof(
  fc.constantFrom<unknown>(null, true, 0, 1, -1, 1.5, 1e300, '', '\ud800', '../x', '__proto__', 'constructor'),
  fc.constantFrom<unknown>([], [null], [[]], {}, { toString: 1 }),
  fc.jsonValue({ maxDepth: 1 }),
)

const mutation = fc.record({
  kind: fc.constantFrom('replace', 'replace', 'borrow', 'drop', 'drop record', 'repeat record', 'move record'),
  at: place,
  from: place,
  value: awkward,
})

/** A few changes to a list of JSON records, for `mutated`. */
export const mutations = fc.array(mutation, { minLength: 1, maxLength: 3 })

function slotsOf(holder): [holder: object, key: string][] {
  if (typeof holder !== 'object' || holder === null) return []
  return Object.keys(holder).flatMap((key) => [[holder, key], ...slotsOf(holder[key])])
}

/** A copy of `records` with values replaced, borrowed or dropped at any depth, and records lost, repeated or moved. */
export function mutated(records: readonly unknown[], changes): unknown[] {
  const copy = structuredClone([...records])
  for (const { kind, at, from, value } of changes) {
    const slots = slotsOf(copy)
    if (slots.length === 0) break
    const [[holder, key], [lender, lent]] = [at, from].map((n) => slots[n % slots.length])
    const [here, there] = [at % copy.length, from % copy.length]
    if (kind === 'replace') holder[key] = structuredClone(value)
    else if (kind === 'borrow') holder[key] = structuredClone(lender[lent])
    else if (kind === 'drop record') copy.splice(here, 1)
    else if (kind === 'repeat record') copy.splice(here, 0, structuredClone(copy[there]))
    else if (kind === 'move record') copy.splice(here, 0, ...copy.splice(there, 1))
    else if (Array.isArray(holder)) holder.splice(Number(key), 1)
    else delete holder[key]
  }
  return copy
}
