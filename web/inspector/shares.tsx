import type { JSX } from 'preact'
import { size } from '../../src/ui/view/wording.ts'

interface Props {
  label: string
  shares: readonly { name: string; bytes: number; tone: string }[]
  chosen?: string
  onChoose(name: string | undefined): void
}

/** A bar divided by size, above a key whose entries each choose their share. */
export function Shares({ label, shares, chosen, onChoose }: Props): JSX.Element {
  return (
    <fieldset class="inspector-shares" aria-label={label}>
      <div class="inspector-stack" aria-hidden="true">
        {shares.map(({ name, bytes, tone }) => (
          <i
            key={name}
            class={`inspector-${tone}`}
            title={`${name}: ${size(bytes)}`}
            style={{ flexGrow: bytes, opacity: chosen && chosen !== name ? 0.25 : 0.8 }}
          />
        ))}
      </div>
      <div class="inspector-key">
        {shares.map(({ name, bytes, tone }) => (
          <button
            type="button"
            key={name}
            class={`inspector-${tone}`}
            aria-pressed={name === chosen}
            onClick={() => onChoose(name === chosen ? undefined : name)}
          >
            {name} <span class="muted">{size(bytes)}</span>
          </button>
        ))}
      </div>
    </fieldset>
  )
}
