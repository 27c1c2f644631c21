/** The keys of a JSON Pointer that is written as a URL's fragment, such as `#/$defs/a~1b`. */
export function pointerKeys(pointer: string): string[] {
  const steps = pointer.split('/').slice(1)
  return steps.map((step) => percentDecoded(step).replaceAll('~1', '/').replaceAll('~0', '~'))
}

/** What a schema's `$ref` names in `root`, if anything. Only pointers into the schema itself are followed. */
export function referredTo(root: unknown, ref: unknown): unknown {
  if (typeof ref !== 'string' || !/^#(?:\/|$)/.test(ref)) return undefined
  let node = root
  for (const key of pointerKeys(ref)) {
    node = typeof node === 'object' && node !== null && Object.hasOwn(node, key) ? Reflect.get(node, key) : undefined
  }
  return node
}

/** People write a bare `%` in a pointer too. */
function percentDecoded(step: string): string {
  try {
    return decodeURIComponent(step)
  } catch {
    return step
  }
}
