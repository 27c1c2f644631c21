import variant from '@jitl/quickjs-wasmfile-release-sync'
import {
  newQuickJSWASMModuleFromVariant,
  newVariant,
  type QuickJSContext,
  type QuickJSSyncVariant,
} from 'quickjs-emscripten-core'
import { transform } from 'sucrase'
import { LIMITS } from './protocol.ts'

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

const PAGES_PER_MB = 16
/** What the module was built to start with. */
const INITIAL_MB = 16
const STACK_BYTES = 1024 * 1024

// TypeScript declares this global only among the browser's.
declare const WebAssembly: {
  Memory: new (pages: { initial: number; maximum: number }) => { grow(pages: number): number }
}

/** QuickJS's own memory limit does not hold in this build, so the bound is on all that the module can address. */
class BoundedMemory extends WebAssembly.Memory {
  /** A refusal is not final at once: the allocator asks again for less. */
  isExhausted = false

  override grow(pages: number): number {
    this.isExhausted = true
    const before = super.grow(pages)
    this.isExhausted = false
    return before
  }
}

/** A bare QuickJS, with the language's built-ins and nothing else. It is freed with its thread. */
export async function startEngine(): Promise<{ vm: QuickJSContext; memory: { readonly isExhausted: boolean } }> {
  const memory = new BoundedMemory({ initial: INITIAL_MB * PAGES_PER_MB, maximum: LIMITS.memoryMb * PAGES_PER_MB })
  // The package's types describe its CommonJS build, where the default export lies one level deeper.
  const bounded = newVariant(variant as unknown as QuickJSSyncVariant, { wasmMemory: memory })
  const runtime = (await newQuickJSWASMModuleFromVariant(bounded)).newRuntime()
  runtime.setMaxStackSize(STACK_BYTES)
  return { vm: runtime.newContext(), memory }
}
