import { projectLayers, type TrustCheck } from '../../app/config/project.ts'
import { Conversation, type ConversationOptions } from '../conversation/conversation.ts'
import type { Display } from './display.ts'

/** Opens the conversation, having asked about trust and, if need be, for a key. Gives nothing if the user gave up. */
export async function open(
  display: Display,
  options: ConversationOptions & { cwd: string; home: string },
): Promise<Conversation | 'demo' | undefined> {
  const { home, cwd } = options
  // It is called only for a project that has something which needs trust.
  const check: TrustCheck = async (...configs) => {
    const found = await (await import('../../app/trust.ts')).trustIn(home, cwd, configs)
    if (found.status !== 'trusted') await (await import('./trust-question.ts')).askTrust(display, found, home, cwd)
    return true
  }
  await projectLayers(cwd, home, check)
  try {
    return await Conversation.open(options)
  } catch (error) {
    return (await import('./first-run.ts')).firstRun(display, options, error)
  }
}
