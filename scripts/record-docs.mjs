// Fills the manual's tables of commands, config keys and events from the code. With --check it only names stale pages.
// A table stands between `<!-- made:NAME -->` and `<!-- /made -->`. Its words are help texts and doc comments.
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import ts from 'typescript'
import { internals } from './internals.mjs'
import { root } from './stamp.mjs'

/** The pages that say more about a command. */
const TOPICS = {
  'bisect-blame': 'bisect blame',
  editors: 'acp',
  eval: 'eval',
  history: 'why stats export import prune',
  mcp: 'mcp',
  permissions: 'grants',
  plugins: 'plugin',
  probe: 'probe',
  providers: 'login models',
  race: 'race',
  replay: 'replay',
  telemetry: 'trace',
  trust: 'trust',
  undo: 'undo redo diff fork',
  web: 'web',
  worktrees: 'worktree',
}
const [CONFIG, EVENTS] = ['src/app/config/types.ts', 'src/core/protocol/events.ts'].map((file) => join(root, file))

const { program, configSchema } = await internals('ui/cli/program.ts', 'app/config/schema.ts')
const compiled = ts.createProgram([CONFIG, EVENTS], { strict: true, lib: ['lib.es5.d.ts'], types: [] })
const checker = compiled.getTypeChecker()
const faults = []

const code = (text) => `\`${text}\``
const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`
const row = (cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`
const table = (heads, rows) => [row(heads), `|${'---|'.repeat(heads.length)}`, ...rows.map(row)].join('\n')
const upper = (usage) => usage.replace(/<(.+?)>/g, (_, name) => name.toUpperCase())

/** A command that only groups others shares one row with them. */
function commandRows(command, above = []) {
  const path = [...above, command.name()]
  const isGroup = command.commands.length > 0 && command.options.length === 0
  const words = [
    ...path,
    ...(isGroup ? [command.commands.map((child) => child.name()).join('|')] : []),
    ...command.registeredArguments.map((arg) => upper(arg.required ? `<${arg.name()}>` : `[<${arg.name()}>]`)),
    ...command.options.filter(({ mandatory }) => mandatory).map(({ flags }) => upper(flags)),
  ]
  const page = Object.keys(TOPICS).find((name) => TOPICS[name].split(' ').includes(path[0]))
  const usage = code(words.join(' '))
  const children = isGroup ? [] : command.commands.flatMap((child) => commandRows(child, path))
  return [[page ? `[${usage}](${page}.md)` : usage, sentence(command.description())], ...children]
}

function flagRow({ flags, argChoices, description, parseArg }) {
  const usage = argChoices ? flags.replace(/<.+>/, argChoices.join('|')) : upper(flags)
  return [code(usage), sentence(description) + (parseArg?.name === 'repeated' ? ' Repeatable.' : '')]
}

function exported(file, name) {
  const module = checker.getSymbolAtLocation(compiled.getSourceFile(file))
  return checker.getDeclaredTypeOfSymbol(checker.tryGetMemberInModuleExports(name, module))
}

const typeOf = (member) => checker.getTypeOfSymbol(member).getNonNullableType()
const membersOf = (type) =>
  type
    .getProperties()
    .filter((member) => !member.getJsDocTags().some(({ name }) => name === 'internal' || name === 'derived'))

function described(member, name) {
  const text = ts.displayPartsToString(member?.getDocumentationComment(checker)).replace(/\s+/g, ' ')
  if (!text) faults.push(`${name} has no description. Give it a doc comment in its type.`)
  return text
}

/** The rows of the keys below `path`. An open schema, as a hook's is, takes more keys than it names: the type has them. */
function keyRows(path, schema, type) {
  if (schema.items) return keyRows(`${path}[]`, schema.items, type.getNumberIndexType())
  const entry = type.getStringIndexType()
  const entrySchema = schema.additionalProperties || Object.values(schema.properties ?? {})[0]
  if (entry && entrySchema) return keyRows(`${path}.NAME`, entrySchema, entry)
  if (!schema.properties) return []
  const names = new Set([...Object.keys(schema.properties), ...membersOf(type).map(({ name }) => name)])
  return [...names].flatMap((name) => {
    const [key, member, own = {}] = [path ? `${path}.${name}` : name, type.getProperty(name), schema.properties[name]]
    const choices = own.enum ? ` One of ${own.enum.map(code).join(', ')}.` : ''
    // A model's keys are among its provider's.
    const isRepeat = Object.keys(own.additionalProperties?.properties ?? { '': 0 }).every((each) => names.has(each))
    return [
      [code(key), described(member, key) + choices],
      ...(member && !isRepeat ? keyRows(key, own, typeOf(member)) : []),
    ]
  })
}

function eventRow(event) {
  const fields = membersOf(typeOf(event)).map(({ name, flags }) => name + (flags & ts.SymbolFlags.Optional ? '?' : ''))
  return [code(event.name), described(event, event.name), fields.map(code).join(', ')]
}

const { commands } = program(() => {})
const PAGES = {
  'commands.md': {
    commands: table(
      ['Command', 'Does'],
      commands.flatMap((command) => commandRows(command)),
    ),
    flags: table(['Flag', 'Meaning'], commands.find((command) => command.name() === 'run').options.map(flagRow)),
  },
  'configuration.md': { keys: table(['Key', 'Meaning'], keyRows('', configSchema, exported(CONFIG, 'Config'))) },
  'log-format.md': {
    events: table(['Type', 'Meaning', 'Fields'], membersOf(exported(EVENTS, 'EventData')).map(eventRow)),
  },
}

for (const [page, tables] of Object.entries(PAGES)) {
  const file = join(root, 'docs/reference', page)
  const before = readFileSync(file, 'utf8')
  let after = before
  for (const [name, text] of Object.entries(tables)) {
    const region = new RegExp(`(?<=<!-- made:${name} -->\n).*?(?=<!-- /made -->)`, 's')
    if (!region.test(after)) faults.push(`${page} has no region for the table "${name}".`)
    after = after.replace(region, () => `${text}\n\n`)
  }
  if (after === before) continue
  if (process.argv.includes('--check')) faults.push(`${page} is stale. Run "npm run record:docs".`)
  else writeFileSync(file, after)
}
for (const fault of faults) console.error(fault)
process.exitCode = faults.length > 0 ? 1 : 0
