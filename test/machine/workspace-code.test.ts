import fs from 'node:fs'
import { expect, test } from 'vitest'
import { examine, withoutFolders } from '../../src/machine/user-commands/workspace-code.ts'
import { scratch } from '../support/world.ts'

const SCRIPTS = {
  'log.sh':
    '#!/usr/bin/env bash\nset -euo pipefail\nLOG=~/a.log\nin=$(cat)\nsay() { echo "$1" >> "$LOG"; }\nsay "$(jq -r .cwd <<<"$in")"\n',
  'build.sh': '#!/bin/sh\ncd "$CLAUDE_PROJECT_DIR" && make\n',
  'outer.sh': '#!/bin/sh\nsh ~/hooks/build.sh\n',
  'log.py': 'import json, sys\nfrom pathlib import Path\nPath("~/a").expanduser().write_text(sys.stdin.read())\n',
  'run.py': 'import json, subprocess\nsubprocess.run(["make"])\n',
  'system.py': 'import os\nos.system("make")\n',
  'log.cjs': "require('node:fs').appendFileSync(process.env.HOME + '/a', 'x')\n",
  'load.cjs': "require(process.cwd() + '/x.js')\n",
}

async function examined(command: string) {
  const w = await scratch()
  for (const [name, text] of Object.entries(SCRIPTS)) w.write(`../hooks/${name}`, text, 0o755)
  for (const file of ['../home/config.yml', '../.ssh/id_rsa']) w.write(file, '')
  fs.symlinkSync(w.path('../hooks'), w.path('link'))
  const env = { HOME: w.root, PATH: `${w.root}/hooks:/usr/bin:/bin`, CLAUDE_PROJECT_DIR: w.cwd }
  return { ...examine(command, { cwd: w.cwd, env, roots: [w.cwd], home: w.home }), w }
}

test.each([
  'notify-send Reprise "$(jq -r .message)"',
  `jq -r '.tool_input.command' >> ~/audit.log`,
  'curl -s -d @- https://hooks.example.test/x >/dev/null 2>&1 || true',
  `osascript -e 'display notification "done"'`,
  'echo "$(date) $(git rev-parse HEAD)" | tee -a "$HOME/a.log"',
  `sh -c 'cat >> ~/a'`,
  '~/hooks/log.sh',
  'bash "$HOME/hooks/log.sh"',
  'log.sh',
  'python3 ~/hooks/log.py',
  'node ~/hooks/log.cjs',
])("%s runs none of the workspace's code", async (command) => {
  expect((await examined(command)).doubt).toBeUndefined()
})

test.each([
  'npm run lint',
  'jq -r .tool_input.file_path | xargs npx prettier --write',
  '"$CLAUDE_PROJECT_DIR"/x.sh',
  'sh x.sh',
  'sh < x.sh',
  'cat x.sh | bash',
  '. ./env.sh',
  'eval "$(cat x)"',
  '$(cat x)',
  'echo $(make)',
  'PATH=bin:$PATH jq .',
  'awk -f x.awk',
  'find . -name x -exec {} \\;',
  'python3 -c "import json"',
  'python3 -m lint',
  'link/log.sh',
  'cat >> notes.log',
  'git commit -m x',
  'if then',
  ...['build.sh', 'outer.sh'].map((name) => `~/hooks/${name}`),
  ...['run.py', 'system.py'].map((name) => `python3 ~/hooks/${name}`),
  'node ~/hooks/load.cjs',
])('%s may', async (command) => {
  expect((await examined(command)).doubt).toBeDefined()
})

test('a command needs its scripts and the files that it names, but not the home, a key or where a link leads', async () => {
  const { needs, w } = await examined('sh ../hooks/outer.sh; ls ~; cat link/log.py ~/home/config.yml ~/.ssh/id_rsa')
  expect(needs).toEqual(['../hooks/outer.sh', '../hooks/build.sh', '../hooks'].map(w.path))
})

test('no search path leads into the workspace', () => {
  const env = { PATH: '/w/.venv/bin:.::/usr/bin', PYTHONPATH: 'src', OTHER: '/w' }
  expect(withoutFolders(env, ['/w'])).toEqual({ PATH: '/usr/bin', OTHER: '/w' })
})
