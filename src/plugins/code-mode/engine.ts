import variant from '@jitl/quickjs-wasmfile-release-sync'
import {
  newQuickJSWASMModuleFromVariant,
  newVariant,
  type QuickJSContext,
  type QuickJSSyncVariant,
} from 'quickjs-emscripten-core'
import { LIMITS } from './limits.ts'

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
