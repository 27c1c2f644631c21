import { join, resolve } from 'node:path'
import { hasEffects, type Intent, isPathIntent, isWithin } from '../../core/protocol/intents.ts'
import type { Command } from '../../core/protocol/machine.ts'
import { displayPath } from '../../core/protocol/paths.ts'
import { namesIn } from '../files.ts'
import type { Started } from '../machine.ts'
import type { Network } from '../network/index.ts'
import { absolutePath, realPath } from '../paths.ts'
import type { Program } from '../process/launch.ts'
import type { Ending } from '../process/tree.ts'
import { baseEnv } from './base.ts'
import type { DeniedWrites } from './denied-writes.ts'
import type { ForeignView } from './foreign.ts'
import { asGuest } from './guest.ts'
import { type Policy, shows, within } from './layout.ts'
import { isCache, locate } from './locate.ts'
import { gitCommands, needsOfCommand, onlyMovesTree } from './needs.ts'
import { sandboxNote } from './note.ts'
import { NOTHING } from './probe.ts'
import { Rights, type Terms } from './rights.ts'
import { Sandbox } from './sandbox.ts'

const HOOK_OR_CONFIG = /\/\.git\/(hooks\/[^/]+|config)$|\/\.husky\/[^/]+$/

/** One agent's sandbox: what each of its commands needs, and gets. */
export class Confinement {
  readonly #terms: Terms
  readonly #rights: Rights
  #sandbox: Sandbox | undefined
  #isFirst = true
  #expecting: Promise<void> | undefined

  constructor(terms: Terms) {
    this.#terms = terms
    this.#rights = new Rights(terms)
  }

  /** `intent` about the file that it means, which may lie in the sandbox's own folders. */
  locate(intent: Intent, replaced = false): Intent {
    const spelt = absolutePath(this.#terms.agent.cwd, intent.resource)
    const { path, isOwn } = locate(spelt, this.#rights.surroundings(), replaced)
    if (!isOwn && path === realPath(spelt)) return intent
    return { ...intent, resource: path, via: resolve(spelt), ...(isOwn && { scratch: true }) }
  }

  /** The folder of the workspace, or of the sandbox's own, that holds the real `path`. */
  writableRootOf(path: string): string | undefined {
    const { own } = this.#terms
    return [...this.#rights.workspace(), own.temp, own.home].find((root) => isWithin(path, root))
  }

  /** Makes what takes a moment, while a call is written and judged. Gives the network's entrance, if that works. */
  prepare(): Network['tried'] {
    const { config, backend, site } = this.#terms
    if (config.network) return undefined
    const sandbox = this.#opened()
    return site().network(backend, () => {
      this.#rights.surroundings()
      sandbox.prepare()
    }).tried
  }

  /** A command's intents in the sandbox, with what it needs beyond it. If the sandbox cannot give that, why not. */
  async place(analysed: readonly Intent[]): Promise<{ intents: Intent[]; why?: string }> {
    const { agent, config, user, project } = this.#terms
    this.prepare()
    const needs = await needsOfCommand(analysed, {
      git: { cwd: agent.cwd, env: user.env, timeoutMs: 5000 },
      workspace: this.#rights.workspace(),
      project,
      sharesGit: this.#terms.worktree?.repository !== undefined,
      hidden: () => this.#rights.hidden(),
    })
    const wanted = [...analysed, ...needs.filter((need) => 'action' in need)]
    const redirected = wanted
      .filter(({ action, operand }) => action === 'write' && !operand)
      .map(({ resource }) => resource)
    const intents = wanted.map((intent): Intent => {
      if (intent.action === 'bash') return { ...intent, sandboxed: true }
      const located = isPathIntent(intent) ? this.locate(intent, redirected.includes(intent.resource)) : intent
      const path = realPath(located.resource)
      // Nothing is laid in for a guest, so there is nothing to ask.
      if (config.guest && isPathIntent(located) && !located.scratch && !within(path, this.#rights.workspace()))
        return { ...located, operand: 'guessed' }
      // A program would not find a file that it names, unless that is asked for.
      const isNeeded =
        located.operand === 'guessed' && !located.scratch && !this.#rights.isInSight(path) && !isCache(path, user)
      return isNeeded ? { ...located, operand: 'known' } : located
    })
    const beyond = this.#rights.named(intents, 'write').find((path) => !this.#rights.writableFor(path))
    const why = needs.find((need) => 'why' in need)?.why ?? (beyond && `writes ${displayPath(agent.cwd, beyond)}`)
    // If that fails, so does the command, which then says why.
    if (!why && this.#isFirst && !config.guest) this.#expecting ??= this.#expect(intents).catch(() => {})
    return { intents, why }
  }

  async start(program: Omit<Program, 'cwd'>, command: Command): Promise<Started> {
    const { agent, backend, config, own, project, user } = this.#terms
    const { isJob = false, onOutput } = command
    const { callId, intents = [] } = command.call ?? {}
    const [site, client] = [this.#terms.site(), { agent, callId, isJob, keepsPorts: config.keepsPorts }]
    this.#isFirst &&= command.offline === true
    const foreign = command.isForeign ? await this.#rights.foreignView(callId) : undefined
    const [{ policy, denied }, link] = await Promise.all([
      this.#policy(command, foreign),
      config.network || command.offline ? undefined : site.network(backend).join(client),
    ])
    const usesGit = gitCommands(intents).length > 0
    const sparesGit = isJob && !usesGit
    const mayRunGit = !sparesGit && (!policy.readOnly || /\bgit\b/.test(command.text))
    const hidden = mayRunGit ? policy.hidden.filter((path) => isWithin(path, project)) : []
    const onDeath = sparesGit ? undefined : await site.hiddenTracked.hold(hidden)
    const end = async (): Promise<string | undefined> => {
      const connections = link?.leave()
      if (!sparesGit) await site.hiddenTracked.release()
      return connections
    }
    const homeBefore = namesIn(own.home)
    // Such a path is sensitive, so a person or a rule that names it has allowed this.
    const approved = intents.flatMap(({ action, resource, operand, scratch }) =>
      action === 'write' && operand !== 'guessed' && !scratch && HOOK_OR_CONFIG.test(resource)
        ? realPath(resource)
        : [],
    )
    const trustsTree = onlyMovesTree(intents)
    const manner = {
      folder: site.folder,
      link,
      sparesGit,
      sparesHooks: isJob ? usesGit : command.tty,
      trustsTree,
      approved,
      onDeath,
      onOutput,
      onUndone: (paths: readonly string[]) => this.#tellOfUndone(paths),
    }
    const { guest } = config
    const inner = guest ? asGuest(program, guest, [...guest.given, ...Object.keys(command.env ?? {})]) : program
    const { running, outcome, layout, patrol } = await this.#opened()
      .start({ ...inner, env: baseEnv(inner.env, user, own) }, policy, manner)
      .catch((error) => end().then(() => Promise.reject(error)))
    link?.started(running)
    denied?.watch(() => client.isJob)
    const ended = outcome.then(async (found) => {
      const strays = namesIn(own.home).filter((name) => !homeBefore.includes(name) && !/^(\.|go$)/.test(name))
      return {
        ...found,
        takenBack: await denied?.finish(),
        connections: await end(),
        strays: strays.filter((name) => ![...layout.keys()].some((path) => isWithin(path, join(user.home, name)))),
      }
    })
    const conclude: Started['conclude'] = async (output) => {
      const found = await ended
      const around = {
        cwd: agent.cwd,
        readOnly: policy.readOnly,
        sparesGit,
        isGuest: guest !== undefined,
        sharesGit: this.#terms.worktree?.repository !== undefined,
        hides: (path: string) => !shows(layout, path),
      }
      const refusal = denied?.refusalIn(output)
      // A way round the sandbox is not to be offered for what a rule denies.
      const others = sandboxNote(found, refusal?.isSure || found.takenBack ? '' : output, around)
      const notes = [found.takenBack, refusal?.text, others, foreign?.note]
      return { exit: found.exit, note: notes.filter(Boolean).join(' ') || undefined }
    }
    const unreachable =
      link?.apart && `Other commands cannot reach a server in it: ${link.apart.cause}. ${link.apart.remedy}.`
    const becomeJob = (): void => {
      client.isJob = true
      if (!isJob) patrol()
    }
    return { running, conclude, unreachable, becomeJob }
  }

  async close(): Promise<Ending> {
    this.#isFirst = false
    return (await this.#sandbox?.close()) ?? 'killed'
  }

  /** The first command waits for a snapshot and for the search for secrets, so its sandbox is built meanwhile. */
  async #expect(intents: readonly Intent[]): Promise<void> {
    const { user, own, site } = this.#terms
    // It has yet to be judged, so nothing of the user's is laid in for it.
    if (this.#rights.named(intents, 'read').length + this.#rights.named(intents, 'write').length > 0) return
    const command = { text: '', call: { callId: '', intents }, readOnly: !hasEffects(intents) }
    const [{ policy }, link] = await Promise.all([this.#policy(command), this.prepare()])
    if (!this.#isFirst || !(link || policy.network)) return
    this.#opened().expect({ argv: NOTHING, env: baseEnv(user.env, user, own) }, policy, { folder: site().folder, link })
  }

  async #policy(command: Command, foreign?: ForeignView): Promise<{ policy: Policy; denied?: DeniedWrites }> {
    const policy = await this.#rights.policy(command, foreign)
    const denied = await this.#rights.deniedWrites(policy)
    return { policy: denied ? { ...policy, frozen: [...policy.frozen, ...denied.frozen] } : policy, denied }
  }

  #opened(): Sandbox {
    this.#sandbox ??= new Sandbox(this.#terms.backend, this.#terms.site().repositories)
    return this.#sandbox
  }

  #tellOfUndone(paths: readonly string[]): void {
    const { agent } = this.#terms
    const files = paths.map((path) => displayPath(agent.cwd, path)).join(', ')
    const text = `Changes to ${files} would have had git run a program with your rights. They are set aside, in NAME.blocked-*. If you want them, as for a project's hooks, rename that back.`
    agent.notify({ type: 'notice', level: 'warning', text })
  }
}
