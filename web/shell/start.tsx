import type { JSX } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import { codeOf, messageOf } from '../../src/core/protocol/errors.ts'
import type { Meta } from '../../src/ui/server/api.ts'
import type { Listing, Status } from '../../src/ui/view/exchange.ts'
import { post } from '../data/api.ts'
import { useResource } from '../data/resource.ts'
import { go, linkTo } from '../data/route.ts'
import { Modal } from '../ui/modal.tsx'
import { Failed, Loading, sentence } from '../ui/states.tsx'
import { choicesFor, shareChoices } from './choices.ts'
import { KeyForm } from './key-form.tsx'

/** Starts a draft and goes there. On a first run, it asks for what is missing. */
export function Start({ cwd, onChoose }: { cwd?: string; onChoose(): void }): JSX.Element {
  const [attempt, setAttempt] = useState<{ model?: string }>({})
  const [folder, setFolder] = useState<string>()
  const [error, setError] = useState<unknown>()
  useEffect(() => {
    let isWanted = true
    setError(undefined)
    async function start(): Promise<void> {
      const choices = await choicesFor(cwd, attempt.model)
      setFolder(choices.cwd)
      const { id } = await post<Status>('/sessions', choices)
      if (attempt.model) shareChoices(attempt)
      if (isWanted) go(linkTo(id), { replace: true })
    }
    start().catch(setError)
    return () => {
      isWanted = false
    }
  }, [attempt, cwd])
  const retry = (): void => setAttempt({ ...attempt })
  const code = codeOf(error)
  if (!error) return <Loading what="Starting a session" />
  if (code === 'USAGE' && folder !== undefined) return <Failed error={error} retry={onChoose} label="Choose a folder" />
  if (code !== 'MISSING_KEY' && code !== 'UNKNOWN_MODEL') return <Failed error={error} retry={retry} />
  return (
    <div class="shell-first-run">
      <h2>Welcome to Reprise</h2>
      <p class="muted">{sentence(messageOf(error).split('\n')[0] ?? '')}</p>
      <UsableModels onPick={(model) => setAttempt({ model })} />
      {code === 'MISSING_KEY' && <KeyForm onStored={retry} />}
      <details open={code === 'UNKNOWN_MODEL'}>
        <summary>Name a model, such as a local one</summary>
        <Field label="Model" hint="PROVIDER/MODEL" action="Start" onDone={(model) => setAttempt({ model })} />
      </details>
    </div>
  )
}

/** Without a key, these are the models of the local servers that are running. */
function UsableModels({ onPick }: { onPick(model: string): void }): JSX.Element | null {
  const models = useResource<Listing[]>('/models').value ?? []
  if (models.length === 0) return null
  return (
    <div class="shell-projects">
      <h3>Ready to use</h3>
      {models.map(({ id }) => (
        <button type="button" onClick={() => onPick(id)}>
          {id}
        </button>
      ))}
    </div>
  )
}

interface ProjectProps {
  known: readonly string[]
  onPick(cwd: string): void
  onClose(): void
}

export function ChooseProject({ known, onPick, onClose }: ProjectProps): JSX.Element {
  const meta = useResource<Meta>('/meta').value
  const expanded = (path: string): string => path.replace(/^~(?=\/|$)/, () => meta?.userHome ?? '~')
  return (
    <Modal title="New session in" onClose={onClose}>
      <div class="shell-projects">
        {[...new Set([...known, ...(meta ? [meta.cwd] : [])])].map((cwd) => (
          <button type="button" class="quiet" onClick={() => onPick(cwd)}>
            {cwd}
          </button>
        ))}
      </div>
      <Field label="Another folder" hint="~/code/project" action="Start" onDone={(path) => onPick(expanded(path))} />
    </Modal>
  )
}

function Field(props: { label: string; hint: string; action: string; onDone(value: string): void }): JSX.Element {
  return (
    <form
      class="shell-form"
      onSubmit={(event) => {
        event.preventDefault()
        props.onDone(String(new FormData(event.currentTarget).get('value')).trim())
      }}
    >
      <label>
        {props.label}
        <input name="value" placeholder={props.hint} required />
      </label>
      <button type="submit">{props.action}</button>
    </form>
  )
}
