import type { Answer, Tool } from '../../api.ts'

const UNANSWERED = 'Nobody is here to answer. Decide for yourself, go on, and say in your answer what you assumed.'

export const askUserTool: Tool<{ question: string; choices?: string[] }, Partial<Answer>> = {
  name: 'ask_user',
  description:
    'Asks the user one question and waits. Only for a decision that is theirs and that you cannot look up. ' +
    'They may pick a choice or answer freely.',
  parameters: {
    type: 'object',
    properties: {
      question: { type: 'string', minLength: 1 },
      choices: { type: 'array', items: { type: 'string', minLength: 1 } },
    },
    required: ['question'],
  },
  intents: () => [],
  barrier: true,
  async execute({ question, choices = [] }, { agent, signal }) {
    const reply = await agent.question({ question, choices, signal })
    // A question that was cancelled is not one that found nobody there.
    signal.throwIfAborted()
    return reply ?? {}
  },
  render: ({ answer }) => (answer === undefined ? UNANSWERED : `The user answered: ${answer}`),
  details: ({ answer, channel }) => (answer === undefined ? undefined : { answer, ...(channel && { channel }) }),
  present: (_args, { value }) => ({
    kind: 'question',
    verb: 'Ask:',
    summary: value?.answer === undefined ? 'nobody answered' : undefined,
    text: value?.answer,
  }),
}
