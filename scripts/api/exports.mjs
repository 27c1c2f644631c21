// The package's exports and their members, as the TypeScript compiler sees them.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import ts from 'typescript'
import { root } from '../stamp.mjs'

/** How far to follow types that have no exported name of their own. */
const DEPTH = 3
const SOURCE = join(root, 'src/')

/** Each entry point's name and source file, from `exports` in package.json. */
function entryPoints() {
  const { name, exports } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'))
  return Object.entries(exports)
    .filter(([, { types }]) => types)
    .map(([path, { types }]) => [
      name + path.slice(1),
      join(SOURCE, types.replace(/^.\/dist\/types\/|\.d(?=\.ts$)/g, '')),
    ])
}

const isOurs = (symbol) => symbol?.declarations?.some((node) => node.getSourceFile().fileName.startsWith(SOURCE))

function isPublic(member) {
  const hidden = (node) =>
    ts.getCombinedModifierFlags(node) & ts.ModifierFlags.NonPublicAccessibilityModifier ||
    ts.getJSDocTags(node).some(({ tagName }) => tagName.text === 'internal')
  return !/^(#|__[#@])/.test(member.name) && !member.declarations?.some(hidden)
}

/** Lines for every export, member, seam and event type. */
export function exportLines() {
  const entries = entryPoints()
  const { config } = ts.readConfigFile(join(root, 'tsconfig.json'), ts.sys.readFile)
  const { options } = ts.convertCompilerOptionsFromJson(config.compilerOptions, root)
  const program = ts.createProgram(
    entries.map(([, file]) => file),
    options,
  )
  const checker = program.getTypeChecker()
  const exported = entries.flatMap(([entry, file]) =>
    checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file))).map((alias) => ({
      entry,
      name: alias.name,
      symbol: alias.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(alias) : alias,
    })),
  )
  const named = new Set(exported.map(({ symbol }) => symbol))

  /** A type that is exported has its own lines, so it is not spelt out again wherever it is used. */
  function* membersOf(path, type, depth) {
    if (depth > 0 && (named.has(type.aliasSymbol) || named.has(type.symbol))) return
    if (type.isStringLiteral()) yield `${path} = ${type.value}`
    else if (type.isUnion()) for (const part of type.types) yield* membersOf(path, part, depth)
    else if (type.symbol && !isOurs(type.symbol) && type.objectFlags & ts.ObjectFlags.Reference) {
      // An array or a promise stands for what it holds.
      for (const held of checker.getTypeArguments(type)) yield* membersOf(path, held, Math.max(depth, 1))
    } else if (depth < DEPTH) {
      for (const signature of type.getCallSignatures().filter(({ declaration }) => isOurs(declaration?.symbol))) {
        for (const [index, parameter] of signature.parameters.entries()) {
          yield `${path}(${index + 1})`
          yield* membersOf(`${path}(${index + 1})`, checker.getTypeOfSymbol(parameter), depth + 1)
        }
        yield* membersOf(`${path}()`, signature.getReturnType(), depth + 1)
      }
      for (const member of type.getProperties()) {
        if (!isPublic(member) || (member.declarations?.length && !isOurs(member))) continue
        if (!member.declarations?.length && /^(\d+|length)$/.test(member.name)) continue
        yield `${path}.${member.name}`
        yield* membersOf(`${path}.${member.name}`, checker.getTypeOfSymbol(member), depth + 1)
      }
    }
  }

  const typeOf = (symbol) =>
    symbol.flags & ts.SymbolFlags.Type ? checker.getDeclaredTypeOfSymbol(symbol) : checker.getTypeOfSymbol(symbol)
  const keysOf = (wanted) =>
    typeOf(exported.find(({ name }) => name === wanted).symbol)
      .getProperties()
      .map(({ name }) => name)
  return [
    ...exported.flatMap(({ entry, name, symbol }) =>
      [name, ...membersOf(name, typeOf(symbol), 0)].map((line) => `export ${entry} ${line}`),
    ),
    ...keysOf('Seams').map((name) => `seam ${name}`),
    ...keysOf('EventData').map((name) => `event ${name}`),
  ]
}
