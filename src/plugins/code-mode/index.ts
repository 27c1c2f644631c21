import type { PluginContext, ReplayService } from '../../api.ts'
import { LIMITS } from './protocol.ts'

export const name = 'code-mode'
export const replay = 'pure'

type RunCodeArgs = { code: string; timeout_ms?: number }

/** Registers `run_code`, and the prompt section that declares the tools to its programs. */
export function apply(ctx: PluginContext): void {
  ctx.tools.register<RunCodeArgs, string>({
    name: 'run_code',
    description:
      'Runs a TypeScript program that calls tools as `await tools.NAME(arguments)`. ' +
      'You see only what it logs and returns.',
    parameters: {
      type: 'object',
      properties: {
        code: { type: 'string', description: 'The body of an async function' },
        timeout_ms: {
          type: 'integer',
          minimum: 1,
          description: `Limits its own compute, not its waits for tools. Default ${LIMITS.computeMs}`,
        },
      },
      required: ['code'],
    },
    runsPrograms: true,
    barrier: true,
    intents: () => [],
    present: () => ({ kind: 'program', verb: 'Run a program', subject: '', input: 'code', language: 'ts' }),
    async execute({ code, timeout_ms = LIMITS.computeMs }, context) {
      const { runProgram } = await import('./run.ts')
      const toolNames = ctx.tools.offer(context.agent).tools.flatMap((tool) => (tool.runsPrograms ? [] : tool.name))
      return runProgram({ code, toolNames }, Math.min(timeout_ms, LIMITS.maxComputeMs), context)
    },
  })
  ctx.prompt.section({
    id: name,
    text: (offer) =>
      offer.presentation === 'native'
        ? undefined
        : (recordedSection(ctx) ?? import('./sdk.ts').then(({ sdkSection }) => sdkSection(offer))),
  })
}

/** In a replay, the section as it was, if it declares a tool whose schemas are logged nowhere else. */
function recordedSection(ctx: PluginContext): string | undefined {
  const replay = ctx.get<ReplayService>('replay')
  const text = replay?.state()?.header?.system.find(({ id }) => id === name)?.text
  const declared = text?.match(/(?<=^ {2}["']?)[\w-]+(?=["']?\(args: )/gm)
  return declared?.some((tool) => !replay?.hasTool(tool)) ? text : undefined
}
