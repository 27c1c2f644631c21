/** The folders that no sandboxed command may write for now, since undo could not yet bring them back. */
export const spared = new Set<string>()
