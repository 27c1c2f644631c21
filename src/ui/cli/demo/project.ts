import type { Reply } from '../../../measure/testing/index.ts'

export const TASK = 'The median test fails. Fix it, and note the fix in the changelog.'

export const CHANGELOG_LINE = '- median() sorts by value.'

/** The scratch project, with one real bug. */
export const FILES: Readonly<Record<string, string>> = {
  'AGENTS.md': 'Run the tests with `node test.mjs`.\n',
  'CHANGELOG.md': '# Changes\n',
  'stats.mjs': `export function median(values) {
  const sorted = [...values].sort()
  const middle = sorted.length >> 1
  return sorted.length % 2 ? sorted[middle] : (sorted[middle - 1] + sorted[middle]) / 2
}
`,
  'test.mjs': `import { median } from './stats.mjs'

const got = median([10, 9, 100])
console.log(got === 10 ? 'ok: the median of 10, 9, 100 is 10' : \`FAIL: expected 10, got \${got}\`)
process.exitCode = got === 10 ? 0 : 1
`,
}

const bash = (command: string): { name: string; arguments: { command: string } } => ({
  name: 'bash',
  arguments: { command },
})

/** What the scripted model says, in order. The process is killed inside the third reply's command. */
export const REPLIES: readonly Reply[] = [
  {
    text: "I'll see how it fails, and find the function.",
    calls: [
      bash('node test.mjs'),
      { name: 'grep', arguments: { pattern: 'function median' } },
      { name: 'read', arguments: { file_path: 'stats.mjs' } },
    ],
  },
  {
    text: 'sort() compares as text, so 100 comes before 9.',
    calls: [
      {
        name: 'edit',
        arguments: { file_path: 'stats.mjs', old_string: '.sort()', new_string: '.sort((a, b) => a - b)' },
      },
    ],
  },
  { text: 'Now the changelog.', calls: [bash(`echo '${CHANGELOG_LINE}' >> CHANGELOG.md && sleep 30`)] },
  {
    text: "That command may or may not have run, so I'll look before I repeat it.",
    calls: [{ name: 'read', arguments: { file_path: 'CHANGELOG.md' } }, bash('node test.mjs')],
  },
  { text: 'Fixed: median() sorted its numbers as text. The test passes, and the changelog has the note once.' },
]
