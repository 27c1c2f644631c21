import { spawnSync } from 'node:child_process'
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import fc from 'fast-check'
import { afterAll, describe, expect, test } from 'vitest'
import { analyseCommand } from '../../../src/core/policy/shell/index.ts'
import { hasEffects } from '../../../src/core/protocol/intents.ts'

const hasBash = spawnSync('bash', ['-c', ':']).status === 0
const quoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`

const MARKERS = ['touch m', `t"ou"c\\h 'm'`, 'CI=1 touch m', 'env touch m', '{touch,m}', 'x=touch; $x m', 'touch {m,}']

/** Each puts a script somewhere that bash may, or may not, run it. */
const CONSTRUCTS: ((script: string, level: number) => string)[] = [
  (s) => `true && { ${s}\n}`,
  (s) => `true # note\n${s}`,
  (s) => `( ${s}\n) | cat`,
  (s) => `{ ${s}\n} & wait`,
  (s) => `! time { ${s}\n}`,
  (s) => `echo $( ${s}\n)`,
  (s) => `echo "a$( ${s}\n)"`,
  (s) => `echo {a,$( ${s}\n)}`,
  (s) => `echo a[$( ${s}\n)]`,
  (s) => `echo \`${s.replace(/[\\`$]/g, '\\$&')}\``,
  (s) => `cat <( ${s}\n)`,
  (s) => `cat <<< "$( ${s}\n)"`,
  (s) => `v=$( ${s}\n) true`,
  (s) => `v=(a "$( ${s}\n)")`,
  (s) => `declare v=$( ${s}\n)`,
  (s) => `echo \${u:-$( ${s}\n)}`,
  (s) => `echo "\${u:-'$( ${s}\n)'}"`,
  (s) => `echo \${PWD/$( ${s}\n)/b}`,
  (s) => `echo $(( $( ${s}\n) + 1 ))`,
  (s) => `[[ a == $( ${s}\n) ]]`,
  (s) => `[[ a =~ ($( ${s}\n)) ]]`,
  (s) => `if true; then ${s}\nfi`,
  (s) => `for i in 1; do ${s}\ndone`,
  (s, n) => `for ((j${n} = 0; j${n} < 1; j${n}++)); do ${s}\ndone`,
  (s) => `while ${s}\ndo break; done`,
  (s) => `case a in a) ${s}\n;; esac`,
  (s) => `case a in $( ${s}\n)) ;; esac`,
  (s, n) => `f${n}() { ${s}\n}; f${n}`,
  (s, n) => `cat <<E${n}\n$( ${s}\n)\nE${n}`,
  (s, n) => `cat <<E${n}\nE\\\n${n}\n${s}\nE${n}`,
  (s, n) => `cat <<'E${n}'\n$( ${s}\n)\nE${n}`,
  (s, n) => `bash <<'E${n}'\n${s}\nE${n}`,
  (s) => `echo ${quoted(s)}`,
  (s) => `echo ${quoted(s)} | bash`,
  (s) => `eval ${quoted(s)}`,
  (s) => `command eval ${quoted(s)}`,
  (s) => `sh -c ${quoted(s)}`,
  (s) => `env nice bash -ec ${quoted(s)}`,
  (s) => `(trap ${quoted(s)} EXIT)`,
  (s) => `echo a | xargs bash -c ${quoted(s)}`,
  (s) => `find . -maxdepth 0 -exec bash -c ${quoted(s)} \\;`,
  ...[
    'echo $((v))',
    'let v',
    `echo \${PWD:v}`,
    `echo \${!v}`,
    `echo \${v@P}`,
    '[[ v -eq 1 ]]',
    'test -v "$v"',
    'printf -v "$v" a',
    'read "$v" <<< a',
    'w[v]=1',
    'w=([v]=1)',
    'declare -i w=v',
    'OPTIND=$v',
    'true & wait -n -p "$v"',
    'w=(1); declare w="($v)"',
    'w=(1); unset "w[$v]"',
  ].map((use) => (s: string) => `v=${quoted(`a[$(${s})]`)}; ${use}`),
]

describe.skipIf(!hasBash && !process.env.CI)('against bash', () => {
  const cwd = fs.mkdtempSync(path.join(os.tmpdir(), 'reprise-shell-'))
  const env = { PATH: process.env.PATH ?? '', HOME: cwd }
  afterAll(() => fs.rmSync(cwd, { recursive: true, force: true }))

  /** Runs the command, checks the analysis if the marker ran, and says whether it did. */
  function check(command: string): boolean {
    fs.rmSync(path.join(cwd, 'm'), { force: true })
    const intents = analyseCommand(command, { cwd, home: cwd, env, glob: () => [], exists: fs.existsSync })
    spawnSync('bash', ['-c', command], { cwd, env, stdio: ['ignore', 'pipe', 'pipe'], timeout: 5000 })
    if (!fs.existsSync(path.join(cwd, 'm'))) return false
    const seen = intents.some(
      ({ opaque, resource, aliases = [] }) => opaque || [resource, ...aliases].includes('touch m'),
    )
    expect({ command, seen, effects: hasEffects(intents) }).toEqual({ command, seen: true, effects: true })
    return true
  }

  test('each construct that runs a command shows it or is opaque', () => {
    const ran = CONSTRUCTS.filter((wrap) => check(wrap('touch m', 0)))
    expect(ran.length).toBeGreaterThan(CONSTRUCTS.length * 0.75)
  })

  test('so does any nesting of them', { timeout: 60_000 }, () => {
    const nesting = fc.array(fc.constantFrom(...CONSTRUCTS), { minLength: 2, maxLength: 4 })
    let ran = 0
    const property = fc.property(fc.constantFrom(...MARKERS), nesting, (marker, constructs) => {
      if (check(constructs.reduce((script, wrap, level) => wrap(script, level), marker))) ran++
    })
    fc.assert(property, { seed: 1, numRuns: 200 })
    expect(ran).toBeGreaterThan(80)
  })
})
