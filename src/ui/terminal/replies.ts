import type { Conversation } from '../conversation/conversation.ts'
import type { Reply } from '../view/exchange.ts'
import { picker } from './dialogs/picker.ts'
import { keyDialog } from './dialogs/secret.ts'
import type { Display } from './display.ts'
import { renderReply } from './render/index.ts'
import { KEYS } from './welcome.ts'

interface Surroundings {
  display: Display
  conversation: Conversation
  quit(): void
}

/** Shows what a command gave, and carries on through its menus. */
export async function showReplies(replies: readonly Reply[], around: Surroundings): Promise<void> {
  for (const reply of replies) await showReplies((await show(reply, around)) ?? [], around)
}

/** Gives the replies that follow from this one. */
async function show(reply: Reply, { display, conversation, quit }: Surroundings): Promise<Reply[] | void> {
  switch (reply.kind) {
    case 'menu': {
      const choice = await display.ask(picker(reply.title, reply.choices))
      return choice && conversation.submit(choice.command)
    }
    case 'key': {
      const check = (key: string, signal: AbortSignal): Promise<Reply[]> =>
        conversation.logIn(reply.provider, key, signal)
      return display.ask(keyDialog(reply.provider, check, () => display.refresh()))
    }
    case 'draft':
      display.composer.restore(reply.text)
      return display.refresh()
    case 'keys':
      return [KEYS]
    case 'quit':
      return quit()
    case 'text':
    case 'table':
    case 'diff':
      return display.print(['', ...renderReply(reply, display.look)])
  }
}
