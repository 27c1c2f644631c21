import type { Offer } from '../../api.ts'
import { comment, propertyName, typeWriter } from './schema-types.ts'

const LEADS = {
  code: 'Call tools only from a program given to run_code.',
  both: 'Call a tool directly, or from a program given to run_code when that saves steps or long results.',
}

const RULES =
  'A program is the body of an async TypeScript function. You see only what it returns and what it gives to ' +
  'console.log, so return what you need to read. It has no imports, files, network or timers, and keeps nothing ' +
  'between runs. Await every call; use Promise.all for independent ones. A call that fails or is refused throws an ' +
  "Error with a `code`. A command's non-zero exit does not throw."

/** The prompt section that tells a model how to write programs, and what they can call. */
export function sdkSection(offer: Offer): string {
  const lead = offer.presentation === 'both' ? LEADS.both : LEADS.code
  return `${lead} ${RULES}\n\n\`\`\`ts\n${declarations(offer)}\n\`\`\``
}

/** TypeScript declarations of the tools on offer. The same offer always gives the same text. */
export function declarations({ tools, presentation }: Offer): string {
  // In `both`, the function definitions carry the descriptions of tools and their arguments.
  const isDescribed = presentation !== 'both'
  const { typeOf, aliases } = typeWriter()
  const methods = tools
    .filter((tool) => !tool.deferred && !tool.runsPrograms)
    .flatMap(({ name, description, parameters, output }) => {
      const note = isDescribed ? comment(description).trimEnd() : ''
      const args = typeOf(parameters, name, isDescribed)
      const method = `${propertyName(name)}(args: ${args}): Promise<${typeOf(output, `${name} result`, true)}>`
      return note ? [note, method] : [method]
    })
  return [...aliases, 'declare const tools: {', ...methods.map((line) => `  ${line}`), '}'].join('\n')
}
