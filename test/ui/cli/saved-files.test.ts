import fs from 'node:fs'
import path from 'node:path'
import { describe, expect, test } from 'vitest'
import { cliWorld } from '../../support/cli.ts'
import { awkward } from '../../support/mcp.ts'

type Save = (text: string) => Buffer

const crlf = (text: string) => text.replaceAll('\n', '\r\n')
const FORMS: Record<string, Save> = {
  'UTF-8': (text) => Buffer.from(text),
  'UTF-8 with a BOM': (text) => Buffer.from(`\ufeff${text}`),
  CRLF: (text) => Buffer.from(crlf(text)),
  'UTF-16LE': (text) => Buffer.from(`\ufeff${crlf(text)}`, 'utf16le'),
  'UTF-16BE': (text) => Buffer.from(`\ufeff${crlf(text)}`, 'utf16le').swap16(),
}

const plugin = (id: string) => `- id: ${id}\n  path: ../mon greffon.mjs\n  config:\n    text: ${id} prêt\n`
const FILES = {
  'é home/config.yml': '# réglages\npermissions:\n  deny:\n    - read(clés privées/**)\n',
  'é home/profiles/été.yml': '- id: web-fetch\n  disabled: true\n',
  'é work/mes patchs/à moi.yml': plugin('patch'),
  'é work/.mcp.json': `{\n  // à moi\n  "mcpServers": {\n    "docs": ${JSON.stringify(awkward())}, /* un seul */\n  },\n}\n`,
  'é work/mon schéma.json': '{\n  // à moi\n  "required": ["clé",],\n  "description": "http://a/*b*/",\n}\n',
  'é work/AGENTS.md': '# Règles\nSois bref.\n',
  'é work/.agents/skills/ma tâche/SKILL.md': '---\nname: task\ndescription: Une tâche\n---\nÉtape 1\nÉtape 2\n',
  'é work/.claude/commands/résumé bref.md': '---\ndescription: Bref\n---\nRésume\n$ARGUMENTS\n',
  'é work/.claude/agents/ma critique.md': '---\nname: critic\ndescription: Très sévère\n---\nRelis.\n',
  'é work/mon café.py': 'a = "thé"\nb = 1\n',
}
const FLAGS = ['--mode', 'full', '--profile', 'été', '--patch', 'mes patchs/à moi.yml']
const SCHEMA = ['--output-schema', 'mon schéma.json']

/** A home and a trusted workspace, both with a space and an accent in their names. */
async function saved(save: Save) {
  const w = await cliWorld()
  const at = (file: string) => path.join(w.root, file)
  for (const [file, text] of Object.entries(FILES)) w.write(at(file), save(text))
  w.write(at('é work/clés privées/a'), 'secret')
  w.write(
    at('é work/mon greffon.mjs'),
    "export const name = 'patch'\nexport const apply = (ctx, { text }) => ctx.on('agent/context', ({ agent }) => agent.inject(text, { topic: 'a' }))",
  )
  w.env.REPRISE_HOME = at('é home')
  const cli = (...args: string[]) => w.start(args, { cwd: at('é work') }).done
  expect((await cli('trust')).code).toBe(0)
  return { ...w, at, cli }
}

describe('files as people save them', () => {
  test.each(Object.entries(FORMS))('every kind of file means the same as %s', async (_, save) => {
    const w = await saved(save)
    const edit = { file_path: 'mon café.py', old_string: '"thé"\nb = 1', new_string: '"crème"\nb = 2' }
    const calls = [
      { name: 'read', arguments: { file_path: 'clés privées/a' } },
      { name: 'skill', arguments: { name: 'task' } },
      { name: 'read', arguments: { file_path: 'mon café.py' } },
      { name: 'edit', arguments: edit },
    ]
    w.model.push({ calls }, { text: '{"clé":1}' })
    const run = await w.cli('run', '/résumé-bref ceci', ...FLAGS, ...SCHEMA)
    expect(run, run.stderr).toMatchObject({ code: 0, stdout: '{"clé":1}\n' })

    const { messages, tools } = w.model.requests.at(-1).json
    const seen = messages.map(({ content }) => content).join('\n')
    const schema = '{"required":["clé"],"description":"http://a/*b*/"}'
    const parts = ['patch prêt', '# Règles\nSois bref.', '- task: Une tâche', 'Étape 1\nÉtape 2', 'Résume\nceci']
    for (const part of [...parts, schema, '- critic: Très sévère', 'read(clés privées/**)'])
      expect(seen).toContain(part)
    expect(seen).not.toMatch(/[\r\ufeff\ufffd]/)
    const names = tools.map((tool) => tool.function.name)
    expect(names).toContain('mcp__docs__mirror')
    expect(names).not.toContain('web_fetch')
    expect(fs.readFileSync(w.at('é work/mon café.py'))).toEqual(save('a = "crème"\nb = 2\n'))
  })

  test.each([
    ['nothing', ''],
    ['only a BOM', '\ufeff'],
  ])('a file that holds %s sets nothing, or is named as empty', async (_, text) => {
    const w = await saved(() => Buffer.from(text))
    w.model.push({ text: 'Done.' })
    const run = await w.cli('run', 'Go.', ...FLAGS)
    expect(run, run.stderr).toMatchObject({ code: 0, stdout: 'Done.\n' })
    for (const notice of ['SKILL.md was skipped: it is empty', 'critique.md was skipped: it is empty', 'no prompt'])
      expect(run.stderr).toContain(notice)
    const refused = await w.cli('run', 'Go.', ...SCHEMA)
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('mon schéma.json is empty') })
  })

  test.each(['// mine\npermissions: {}\n', '{ // mine\n  permissions: {},\n}\n', '/* mine */\npermissions: {}\n'])(
    'a JavaScript comment in YAML is refused at its line: %j',
    async (text) => {
      const w = await cliWorld()
      w.write(path.join(w.home, 'config.yml'), text)
      const { code, stderr } = await w.cli('config')
      expect(code).toBe(2)
      expect(stderr).toMatch(/config\.yml:[12]: /)
    },
  )
})
