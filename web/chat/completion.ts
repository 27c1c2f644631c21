import { useEffect, useState } from 'preact/hooks'
import { post } from '../data/api.ts'
import type { Controls } from './controls.ts'

export interface Suggestion {
  label: string
  detail?: string
  /** The text before the caret, once it is taken. */
  completed: string
}

/** The commands or files that the text before the caret may mean. */
export function useSuggestions(id: string, before: string, controls: Controls): Suggestion[] {
  const command = /^\/([\w:.-]*)$/.exec(before)?.[1]
  const query = /(?:^|\s)@([^\s"]*)$/.exec(before.slice(-500))?.[1]
  const [found, setFound] = useState<string[]>([])
  useEffect(() => (command === undefined || controls.opened ? undefined : controls.open()), [command === undefined])
  useEffect(() => {
    if (query === undefined) return
    let isWanted = true
    post<string[]>(`/sessions/${id}/files`, { query }).then((paths) => isWanted && setFound(paths), controls.fail)
    return () => {
      isWanted = false
    }
  }, [query])
  if (query !== undefined) {
    const start = before.slice(0, before.length - query.length)
    return found
      .filter((path) => path.toLowerCase().includes(query.toLowerCase()))
      .map((path) => ({ label: path, completed: `${start}${/\s/.test(path) ? `"${path}"` : path} ` }))
  }
  if (command === undefined) return []
  const rank = (name: string): number => (name === command ? -1 : name.indexOf(command))
  return (controls.opened?.commands ?? [])
    .filter(({ name }) => name.includes(command))
    .sort((a, b) => rank(a.name) - rank(b.name))
    .map(({ name, usage = '', description }) => ({
      label: `/${name} ${usage}`.trim(),
      detail: description,
      completed: `/${name} `,
    }))
}
