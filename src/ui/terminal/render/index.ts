// Data in, terminal lines out. Each line fits the width, closes its own styles, and holds no other control.

export { type Look, type Theme, themeFor } from '../../view/theme.ts'
export { renderEntry, stableLines } from './entry.ts'
export { renderNote, renderTodos } from './excerpt.ts'
export { clip, wrap } from './layout.ts'
export { ready } from './libraries.ts'
export { renderPreview, renderReply } from './reply.ts'
