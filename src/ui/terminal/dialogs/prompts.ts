import { visibleWidth } from '@earendil-works/pi-tui/dist/utils.js'
import type { ApprovalPrompt, Prompt, PromptAnswer, QuestionPrompt } from '../../view/exchange.ts'
import { visible, visibleLines } from '../../view/visible.ts'
import { approvalTitle, onceLabel } from '../../view/wording.ts'
import { type Look, renderPreview, wrap } from '../render/index.ts'
import { Decision, type Matter, type Option } from './decision.ts'
import type { Opener } from './dialog.ts'

type Done = (answer: PromptAnswer) => void

/** An approval, or the model's question. */
export function promptDialog(prompt: Prompt): Opener<PromptAnswer> {
  return (done) => new Decision(prompt.kind === 'approval' ? approval(prompt, done) : question(prompt, done))
}

function approval(prompt: ApprovalPrompt, done: Done): Matter {
  const { wanted, subagent, facts, reason, grants } = prompt
  const always = `Always, and save the ${grants.length > 1 ? 'rules' : 'rule'} ${grants.join(', ')}`
  const options: Option[] = [
    { label: onceLabel(prompt), shortcut: 'y', take: () => done({ answer: 'once' }) },
    ...(grants.length > 0 ? [{ label: always, take: () => done({ answer: 'always' }) }] : []),
    { label: 'Reject', shortcut: 'n', take: () => done({ answer: 'reject' }) },
    { label: 'Reject, and say what to do', asks: 'text', take: (feedback) => done({ answer: 'reject', feedback }) },
  ]
  const title = visible(approvalTitle(prompt, subagent && ` for subagent ${subagent}`))
  return {
    options,
    // A job may want something while there is no turn to stop.
    ...(wanted ? { escape: 'reject', onEscape: () => done({ answer: 'reject' }) } : { escape: 'stop the turn' }),
    body: (look) => [look.theme.bold(look.theme.yellow(title)), ...renderPreview(prompt, look)],
    below: (look) => [
      ...facts.flatMap((fact) => indented(fact, look)),
      ...indented(`Why it asks: ${reason}`, look).map(look.theme.dim),
      ...(grants.length > 0 && isCut(always, look) ? indented(`"Always" saves: ${grants.join(', ')}`, look) : []),
    ],
  }
}

function question({ question: text, choices }: QuestionPrompt, done: Done): Matter {
  return {
    escape: 'stop the turn',
    options: [
      ...choices.map((answer) => ({ label: answer, take: () => done({ answer }) })),
      { label: 'Type an answer', asks: 'eager', take: (answer) => done({ answer }) },
    ],
    body: (look) => [
      ...visibleLines(text).flatMap((line) => wrap(line, look.width).map(look.theme.bold)),
      ...choices.flatMap((choice, at) => (isCut(choice, look) ? indented(`${at + 1}. ${choice}`, look) : [])),
    ],
  }
}

/** Whether an option's one row is too short for `label`, which must then be shown whole elsewhere. */
function isCut(label: string, { width }: Look): boolean {
  return visibleWidth(visible(label)) > width - 10
}

function indented(text: string, { width }: Look): string[] {
  return wrap(visible(text), width - 2).map((line) => `  ${line}`)
}
