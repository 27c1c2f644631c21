import { transform } from 'sucrase'

/** The name that a program has in stack traces. */
export const PROGRAM_FILE = 'program.ts'

const FENCED = /^(\s*)(`{3,}|~{3,})[\w \t-]*(\r?\n.*?)\2\s*$/s

/** A JavaScript function expression for a program, with each line where it was. It throws if that does not parse. */
export function compile(code: string): string {
  const body = code.replace(FENCED, '$1$3').replace(/^#!.*/, '')
  return transform(`(async function () {${body}\n})`, {
    transforms: ['typescript'],
    disableESTransforms: true,
    keepUnusedImports: true,
  }).code
}

/** The program's own lines in a stack trace. */
export function linesIn(stack: string): number[] {
  return [...stack.matchAll(/\bprogram\.ts:(\d+)/g)].map(([, line]) => Number(line))
}
