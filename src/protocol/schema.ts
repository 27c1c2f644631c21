import type { JsonSchema } from './json.ts'

/** One way in which a value misses its schema. `path` leads to the key at fault. */
export interface SchemaProblem {
  path: readonly (string | number)[]
  /** Without the path: "must be a string", "is not a known key (did you mean "mode"?)". */
  message: string
}

/** What is wrong with `value`, in words for a person or a model. Empty if it fits. */
export declare function checkSchema(schema: JsonSchema, value: unknown): SchemaProblem[]
