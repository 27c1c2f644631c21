// Data in, terminal lines out. Each line fits the width, closes its own styles, and holds no other control.
export { renderEntry, stableLines } from './entry.ts'
export { clip, wrap } from './layout.ts'
export { ready } from './libraries.ts'
export { renderNote, renderTodos } from './notices.ts'
export { renderPreview } from './preview.ts'
export { renderReply } from './reply.ts'
export { type Look, type Theme, themeFor } from './theme.ts'
