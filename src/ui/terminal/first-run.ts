import { type Harness, withHarness } from '../../app/harness.ts'
import { logIn } from '../../app/login.ts'
import { lacksModel, listModels, localModels } from '../../app/models.ts'
import type { Trust } from '../../app/trust.ts'
import { recordTrust } from '../../app/trust.ts'
import { trustAccount } from '../../app/trust-account.ts'
import { codeOf, messageOf } from '../../core/protocol/errors.ts'
import { PRESETS } from '../../core/wire/presets.ts'
import { Conversation, type ConversationOptions } from '../conversation/conversation.ts'
import { Decision } from './dialogs/decision.ts'
import type { Item } from './dialogs/dialog.ts'
import { picker } from './dialogs/picker.ts'
import { keyDialog } from './dialogs/secret.ts'
import type { Display } from './display.ts'
import { wrap } from './render/index.ts'

/** Shows what a project's config would do, and records the trust if it is given. */
export async function askTrust(display: Display, found: Trust, home: string, cwd: string): Promise<void> {
  const title = found.status === 'changed' ? 'This project has changed. Trust it again?' : 'Trust this project?'
  const trusted = await display.ask<boolean>(
    (done) =>
      new Decision({
        body: ({ theme, width }) =>
          [theme.bold(theme.yellow(title)), '', ...trustAccount(found, cwd, theme)].flatMap((line) =>
            wrap(line, width),
          ),
        options: [
          { label: 'No, apply only its deny and ask rules', shortcut: 'n', take: () => done(false) },
          { label: 'Yes, until one of these files changes', shortcut: 'y', take: () => done(true) },
        ],
        escape: 'no',
        onEscape: () => done(false),
      }),
  )
  // What is recorded is what was shown, even if a file has changed while the question was up.
  if (trusted) recordTrust(home, cwd, found.fingerprint)
}

const DEMO: Item = { label: 'Take the demo', detail: 'a scripted model; needs no key' }

/** What a step settled: the model to use, or the one to fall back on if the chosen one still cannot be used. */
type Step = { model?: string; fallback?: string } | 'demo' | undefined

/** Asks for keys and models until the conversation opens. `fault` is why it did not; any other is thrown again. */
export async function firstRun(
  display: Display,
  given: ConversationOptions,
  fault: unknown,
): Promise<Conversation | 'demo' | undefined> {
  let options = given
  let fallback: string | undefined
  for (let error = fault; ; ) {
    if (!lacksModel(error)) throw error
    const step = fallback ? { model: fallback } : await ask(display, options, error)
    if (step === undefined || step === 'demo') return step
    fallback = step.fallback
    if (step.model) options = { ...options, model: step.model }
    try {
      return await Conversation.open(options)
    } catch (next) {
      error = next
    }
  }
}

async function ask(display: Display, options: ConversationOptions, error: unknown): Promise<Step> {
  return withHarness({ ...options, onWarning(): void {} }, async (harness) => {
    const isNew = !(options.model || options.resume || harness.config.model) && codeOf(error) === 'MISSING_KEY'
    const welcome = { level: 'info', text: 'Welcome. Reprise needs a model to work with.' } as const
    display.note(isNew && !hasProvider(harness) ? welcome : { level: 'warning', text: messageOf(error) })
    return await (codeOf(error) === 'MISSING_KEY' ? askProvider(display, harness) : askModel(display, harness))
  })
}

function hasProvider({ runtime: { providers } }: Harness): boolean {
  return providers.ids().some((id) => providers.isSetUp(id))
}

async function askProvider(display: Display, harness: Harness): Promise<Step> {
  const { providers } = harness.runtime
  const running: Item[] = (await localModels(providers)).map((label) => ({
    label,
    detail: 'on your server; needs no key',
  }))
  const items = providers.ids().map((id) => ({
    label: id,
    detail: PRESETS[id]?.local ? 'a local server' : PRESETS[id]?.defaultModel,
  }))
  const title = running.length > 0 ? 'Choose a local model, or a provider' : 'Choose a provider'
  for (;;) {
    const choice = await display.ask(picker<Item>(title, [...running, ...items, DEMO]))
    if (!choice || choice === DEMO) return choice && 'demo'
    if (running.includes(choice)) return chosen(display, harness, choice)
    const id = choice.label
    if (PRESETS[id]?.local) {
      const step = await askModel(display, harness, id)
      if (step) return step
      continue
    }
    const check = (key: string, signal: AbortSignal): ReturnType<typeof logIn> => logIn(harness, id, key, { signal })
    const login = await display.ask(keyDialog(id, check, () => display.refresh()))
    if (!login) continue
    display.note({ level: 'info', text: `The key for ${id} is valid, and stored in ${login.file}.` })
    for (const text of login.warnings) display.note({ level: 'warning', text })
    const { defaultModel } = providers.access(id)
    return { fallback: defaultModel && `${id}/${defaultModel}` }
  }
}

async function askModel(display: Display, harness: Harness, provider?: string): Promise<Step> {
  const known = (await listModels(harness)).filter((each) => each.provider === (provider ?? each.provider))
  const typed = (text: string): Item[] =>
    text && (provider || /.\/./.test(text))
      ? [{ label: provider ? `${provider}/${text}` : text, detail: 'as typed' }]
      : []
  const title = provider ? `Type the name of a model that ${provider} serves` : 'Choose a model, or type PROVIDER/MODEL'
  const items = known.map(({ id }) => ({ label: id }))
  const choice = await display.ask(picker<Item>(title, items, typed))
  return choice && chosen(display, harness, choice)
}

function chosen(display: Display, { home }: Harness, { label }: Item): Step {
  display.note({ level: 'info', text: `To keep it, put "model: ${label}" in ${home}/config.yml.` })
  return { model: label }
}
