import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { messageOf, RepriseError } from 'reprise-harness'
import { sha256 } from 'reprise-harness/kit'
import * as z from 'zod'

/** The folder for the patches of tasks that have not completed. */
export const APART = 'incomplete'

const ENTRY = z.looseObject({ id: z.string(), status: z.string(), sha256: z.string().nullable() })
type Entry = z.infer<typeof ENTRY>

/** The folder of `results --out`. Its manifest keeps what earlier runs said of other tasks, whose patches are still there. */
export class ResultsFolder {
  readonly manifest: string
  readonly #folder: string
  readonly #warn: (text: string) => void
  readonly #entries: Map<string, Entry>

  constructor(folder: string, warn: (text: string) => void) {
    this.manifest = join(folder, 'manifest.json')
    this.#folder = folder
    this.#warn = warn
    this.#entries = new Map(entriesOf(this.manifest).map((entry) => [entry.id, entry]))
  }

  /** Puts a task's patch where its status says, and gives that path. What was saved of it before goes. */
  save(task: { id: string; status: string }, patch: Buffer | null): string | undefined {
    const places = [`${task.id}.patch`, `${APART}/${task.id}.patch`]
    const place = patch?.length ? places[task.status === 'completed' ? 0 : 1] : undefined
    const digest = patch?.length ? sha256(patch) : null
    const ours = [digest, this.#entries.get(task.id)?.sha256]
    for (const stale of places.filter((other) => other !== place).map((other) => join(this.#folder, other))) {
      if (!existsSync(stale)) continue
      writing(stale, () => {
        if (ours.includes(sha256(readFileSync(stale)))) rmSync(stale)
        else this.#warn(`${stale} is not the task's patch, but may be your work, so it stays. Remove it if it is not.`)
      })
    }
    const file = place && join(this.#folder, place)
    if (file && patch) write(file, patch)
    this.#entries.set(task.id, { ...task, patch: place ?? null, sha256: digest })
    return file
  }

  writeManifest(): void {
    write(this.manifest, `${JSON.stringify([...this.#entries.values()], null, 2)}\n`)
  }
}

function entriesOf(manifest: string): Entry[] {
  try {
    return existsSync(manifest) ? ENTRY.array().parse(JSON.parse(readFileSync(manifest, 'utf8'))) : []
  } catch {
    throw new RepriseError('USAGE', `${manifest} is not one that "results" wrote. Move it, or name another --out.`)
  }
}

/** In one step, so that a kill leaves no half of a patch to be applied. */
function write(file: string, content: string | Buffer): void {
  const draft = `${file}.${process.pid}.tmp`
  writing(file, () => {
    mkdirSync(dirname(file), { recursive: true })
    try {
      writeFileSync(draft, content)
      renameSync(draft, file)
    } finally {
      rmSync(draft, { force: true })
    }
  })
}

function writing(file: string, change: () => void): void {
  try {
    change()
  } catch (error) {
    throw new RepriseError('WRITE_FAILED', `${file} cannot be written (${messageOf(error)}). Name another --out.`)
  }
}
