// State that survives a crash: an event type, a fold over it, a prompt section and a command.
export const name = 'decisions'
export const replay = 'pure'

export function apply(ctx) {
  const decisions = {
    init: () => [],
    apply: (all, event) => (event.type === `plugin:${ctx.name}/made` ? [...all, event.data.text] : all),
  }
  ctx.sessions.fold(decisions)

  ctx.prompt.section({ id: 'decisions', text: 'When you choose between designs, note the choice with `decide`.' })

  ctx.tools.register({
    name: 'decide',
    description: 'Notes a design decision.',
    parameters: { type: 'object', properties: { text: { type: 'string' } }, required: ['text'] },
    intents: () => [],
    execute: (_args, { agent }) => `Noted as decision ${agent.view(decisions).length + 1}.`,
    barrier: true,
  })

  ctx.on('tools/result', ({ agent, name, arguments: args, result }) => {
    if (name === 'decide' && !result.isError) agent.record('made', { text: args.text })
  })

  ctx.commands.register({
    name: 'decisions',
    description: "Checks the code against this session's decisions.",
    run: (_args, { agent }) => ['Check the code against these decisions:', ...agent.view(decisions)].join('\n- '),
  })
}
