// The parts of the API that only the running code can list: values, commands, routes and tools.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createHarness } from 'reprise-harness'
import { scriptedModel } from 'reprise-harness/testing'
import { internals } from '../internals.mjs'

/** What a program can import at run time. To the compiler, a class that became a type-only export looks the same. */
async function valueLines() {
  const entries = ['reprise-harness', 'reprise-harness/testing', 'reprise-harness/kit']
  const linesOf = async (entry) => Object.keys(await import(entry)).map((name) => `value ${entry} ${name}`)
  return (await Promise.all(entries.map(linesOf))).flat()
}

function commandLines(command, path) {
  const withChoices = (line, choices = []) => [line, ...choices.map((choice) => `${line} = ${choice}`)]
  return [
    `command ${path}`,
    ...command.registeredArguments.flatMap(({ required, variadic, argChoices }, index) => [
      ...withChoices(`argument ${path} ${index + 1}`, argChoices),
      ...(required ? [] : [`argument ${path} ${index + 1} may be left out`]),
      ...(variadic ? [`argument ${path} ${index + 1} may be repeated`] : []),
    ]),
    ...command.options.flatMap(({ short, long, required, argChoices }) =>
      [short, long]
        .filter(Boolean)
        .flatMap((flag) => withChoices(`flag ${path} ${flag}${required ? ' VALUE' : ''}`, argChoices)),
    ),
    ...command.commands.flatMap((child) => commandLines(child, `${path} ${child.name()}`)),
  ]
}

function routeLines(appOf, scratch) {
  // No request is made, so the routes need nothing behind them.
  const { routes } = appOf({ options: { env: {}, cwd: scratch, home: scratch } }, { guard() {} })
  return routes.filter(({ path }) => !path.endsWith('*')).map(({ method, path }) => `route ${method} ${path}`)
}

function schemaLines(path, { properties = {}, required = [], items, enum: choices = [] }) {
  return [
    ...choices.map((choice) => `${path} = ${choice}`),
    ...(items ? schemaLines(path, items) : []),
    ...Object.entries(properties).flatMap(([name, schema]) => [
      `${path}.${name}`,
      ...(required.includes(name) ? [] : [`${path}.${name} may be left out`]),
      ...schemaLines(`${path}.${name}`, schema),
    ]),
  ]
}

/** The tools that a model is sent, in a place that meets the condition of each: a skill, a deferred tool, a person. */
async function toolLines(cwd) {
  const model = await scriptedModel(() => ({ text: 'Done.' }))
  try {
    const home = join(cwd, 'home')
    mkdirSync(join(home, 'skills/a'), { recursive: true })
    writeFileSync(join(home, 'skills/a/SKILL.md'), '---\nname: a\ndescription: A skill.\n---\nText.\n')
    const apply = (ctx) => {
      ctx.tools.register({ name: 'a', description: '', parameters: { type: 'object' }, deferred: true, execute() {} })
      ctx.on('question/request', () => undefined)
    }
    const harness = await createHarness({
      cwd,
      home,
      env: { HOME: cwd },
      config: { ...model.config, plugins: [{ id: 'plugin-manager', disabled: false }] },
      plugins: [{ name: 'conditions', apply }],
      mode: 'plan',
      tools: 'both',
    })
    await harness.run('Go.').finally(() => harness.close())
    const tools = model.requests[0].json.tools.map((tool) => tool.function)
    return tools.flatMap(({ name, parameters }) => [`tool ${name}`, ...schemaLines(`tool ${name}`, parameters)])
  } finally {
    await model.close()
  }
}

export async function runningLines() {
  const scratch = mkdtempSync(join(tmpdir(), 'reprise-api-'))
  try {
    const { program, appOf } = await internals('ui/cli/program.ts', 'ui/server/index.ts')
    const commands = commandLines(
      program(() => {}),
      'reprise',
    )
    return [...(await valueLines()), ...commands, ...routeLines(appOf, scratch), ...(await toolLines(scratch))]
  } finally {
    rmSync(scratch, { recursive: true, force: true })
  }
}
