import { projectLayers, type TrustCheck } from '../../app/config/project.ts'
import { Conversation, type ConversationOptions } from '../conversation/conversation.ts'
import type { Stage } from './stage.ts'

/** Opens the conversation, having asked about trust and, if need be, for a key. Gives nothing if the user gave up. */
export async function open(
  stage: Stage,
  options: ConversationOptions & { cwd: string; home: string },
): Promise<Conversation | 'demo' | undefined> {
  const { home, cwd } = options
  // It is called only for a project that has something which needs trust.
  const check: TrustCheck = async (...configs) => {
    const found = await (await import('../../app/trust.ts')).trustIn(home, cwd, configs)
    if (found.status !== 'trusted') await (await import('./trust-question.ts')).askTrust(stage, found, home, cwd)
    return true
  }
  await projectLayers(cwd, home, check)
  try {
    return await Conversation.open(options)
  } catch (error) {
    return (await import('./first-run.ts')).firstRun(stage, options, error)
  }
}
