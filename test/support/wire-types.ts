import path from 'node:path'
import ts from 'typescript'

const OPTIONS: ts.CompilerOptions = {
  strict: true,
  noEmit: true,
  skipLibCheck: true,
  target: ts.ScriptTarget.ES2023,
  module: ts.ModuleKind.NodeNext,
  lib: ['lib.es2023.d.ts'],
  types: [],
}

/** What the compiler says of `bodies` as values of `typeName`, each line starting `body N:`. One call takes seconds. */
export function typeErrors(importLine: string, typeName: string, bodies: unknown[]): string[] {
  // The file is never written. Its name lies in the project so that the import finds our packages.
  const name = path.join(import.meta.dirname, 'bodies.ts').replaceAll(path.sep, '/')
  const lines = bodies.map((body, at) => `export const body${at} = ${JSON.stringify(body)} satisfies ${typeName}`)
  const text = [importLine, ...lines].join('\n')
  const host = ts.createCompilerHost(OPTIONS)
  const { readFile } = host
  host.readFile = (file) => (file === name ? text : readFile(file))
  const program = ts.createProgram([name], OPTIONS, host)
  return ts.getPreEmitDiagnostics(program, program.getSourceFile(name)).map(({ start = 0, messageText }) => {
    const at = text.slice(0, start).split('\n').length - importLine.split('\n').length - 1
    return `${at < 0 ? 'import' : `body ${at}`}: ${ts.flattenDiagnosticMessageText(messageText, '\n')}`
  })
}
