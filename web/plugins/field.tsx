import type { JSX } from 'preact'
import { useId } from 'preact/hooks'
import type { Json } from '../../src/core/protocol/json.ts'
import { type Draft, draftOf, partOf, type Shape } from './draft.ts'

interface Props<Kind = Shape['kind']> {
  /** Absent for the whole form. */
  name?: string
  shape: Shape & { kind: Kind }
  draft: Draft
  onChange(draft: Draft): void
}

const BOUNDS = { minimum: 'At least', exclusiveMinimum: 'Above', maximum: 'At most', exclusiveMaximum: 'Below' }

/** The controls for one setting, of any depth. */
export function Field({ name, shape, draft, onChange }: Props): JSX.Element {
  const id = useId()
  const hint = hintOf(shape)
  if (shape.kind === 'list' || shape.kind === 'group')
    return (
      <fieldset class={name ? 'plugins-group' : undefined}>
        {name && <legend>{name}</legend>}
        {hint && <small>{hint}</small>}
        {shape.kind === 'list' ? (
          <Items {...{ name, shape, draft, onChange }} />
        ) : (
          <Fields {...{ shape, draft, onChange }} />
        )}
      </fieldset>
    )
  const { default: fallback } = shape.schema
  const control = {
    id,
    value: typeof draft === 'string' ? draft : '',
    'aria-describedby': `${id}-hint`,
    'aria-required': shape.isRequired,
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) => onChange(currentTarget.value),
  }
  const placeholder = fallback === undefined ? undefined : wordFor(fallback)
  return (
    <div class="plugins-field">
      <label for={id}>{name ?? 'Settings as JSON'}</label>
      {shape.kind === 'choice' ? (
        <select {...control}>
          <option value="">{placeholder ? `Default (${placeholder})` : 'Not set'}</option>
          {shape.options.map((option) => (
            <option key={wordFor(option)} value={JSON.stringify(option, null, 2)}>
              {wordFor(option)}
            </option>
          ))}
        </select>
      ) : shape.kind === 'json' ? (
        <textarea {...control} rows={4} spellcheck={false} placeholder={placeholder ?? 'JSON'} />
      ) : (
        <input
          {...control}
          autocomplete="off"
          spellcheck={false}
          inputMode={shape.kind === 'number' ? 'decimal' : 'text'}
          placeholder={placeholder}
        />
      )}
      <small id={`${id}-hint`}>{hint}</small>
    </div>
  )
}

function Fields({ shape, draft, onChange }: Props<'group'>): JSX.Element {
  return (
    <>
      {Object.entries(shape.fields).map(([key, field]) => (
        <Field
          key={key}
          name={key}
          shape={field}
          draft={partOf(draft, key)}
          onChange={(part) => onChange({ ...(draft as Record<string, Draft>), [key]: part })}
        />
      ))}
    </>
  )
}

function Items({ name, shape, draft, onChange }: Props<'list'>): JSX.Element {
  // Until it is edited, a list shows its default, so that adding to it keeps those.
  const given = draft ?? draftOf(shape, shape.schema.default)
  const items = Array.isArray(given) ? given : []
  return (
    <>
      {items.map((item, index) => (
        <div key={index} class="plugins-item">
          <Field
            name={`${name} ${index + 1}`}
            shape={shape.item}
            draft={item}
            onChange={(next) => onChange(items.with(index, next))}
          />
          <button
            type="button"
            class="quiet"
            aria-label={`Remove ${name} ${index + 1}`}
            onClick={() => onChange(items.toSpliced(index, 1))}
          >
            Remove
          </button>
        </div>
      ))}
      <button type="button" onClick={() => onChange([...items, draftOf(shape.item, undefined)])}>
        Add to {name}
      </button>
    </>
  )
}

function hintOf({ schema, isRequired }: Shape): string {
  const bounds = Object.entries(BOUNDS).map(
    ([key, words]) => typeof schema[key] === 'number' && `${words} ${schema[key]}.`,
  )
  const description = typeof schema.description === 'string' && schema.description
  const fallback = schema.default !== undefined && `Default: ${wordFor(schema.default)}.`
  return [description, isRequired && 'Required.', ...bounds, fallback].filter(Boolean).join(' ')
}

function wordFor(value: Json): string {
  if (typeof value === 'boolean') return value ? 'on' : 'off'
  return typeof value === 'string' ? value : JSON.stringify(value)
}
