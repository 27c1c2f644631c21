import path from 'node:path'
import { describe, expect, test } from 'vitest'
import { analyseCommand, type ShellContext } from '../../../src/core/policy/shell/index.ts'
import { hasEffects, type Intent, isPathIntent } from '../../../src/core/protocol/intents.ts'

const FILES = ['/w/a.txt', '/w/b.txt', '/w/keys/prod', '/w/odd/-o', '/w/bare/HEAD', '/w/.git/HEAD']
const context: ShellContext = {
  cwd: '/w',
  home: '/h',
  env: { PATH: '/usr/bin', EDITOR: 'vi' },
  exists: (file) => FILES.some((known) => known === file || known.startsWith(`${file.replace(/\/\.$/, '')}/`)),
  glob: (pattern) => {
    const matcher = new RegExp(`^${pattern.replaceAll('.', '\\.').replaceAll('*', '[^/]*')}$`)
    return FILES.filter((file) => matcher.test(file))
  },
}

const analyse = (command: string): Intent[] => analyseCommand(command, context)
const commands = (command: string): Intent[] => analyse(command).filter(({ action }) => action === 'bash')
const isOpaque = (command: string): boolean => analyse(command).some(({ opaque }) => opaque)
const needingAllow = (command: string): string[] => [
  ...new Set(commands(command).flatMap(({ readOnly, resource }) => (readOnly ? [] : resource))),
]
const paths = (command: string): string[] =>
  analyse(command)
    .filter(isPathIntent)
    .map(({ action, resource, recursive }) => [action, resource, recursive ?? []].flat().join(' '))

describe('a command is seen wherever it sits', () => {
  test.each([
    'true && touch m',
    'false || touch m &',
    'true\ntouch m',
    'CI=1 touch m',
    'A=1 /usr/bin/touch m',
    `"to"u\\ch 'm'`,
    String.raw`$'\x74ouch' m`,
    'tou\\\nch m',
    'touch {m,}',
    'echo "$(touch m)"',
    'echo `touch m`',
    'cat <(touch m)',
    'x=$(touch m)',
    'x=(a $(touch m))',
    `echo \${x:-$(touch m)}`,
    'cat <<E\n$(touch m)\nE',
    'for i in 1; do touch m; done',
    'until touch m; do :; done',
    'if false; then :; elif touch m; then :; fi',
    'case $(touch m) in *) ;; esac',
    '[[ -n $(touch m) ]]',
    'f() { touch m; }',
    'coproc touch m',
    "bash -ec 'touch m'",
    `sh -c "eval 'touch m'"`,
    "bash <<'E'\ntouch m\nE",
    "sh <<< 'touch m'",
    "trap 'touch m' EXIT",
    'find . -exec touch m \\;',
    'xargs -I{} touch m',
    'env -i A=1 nice -n 5 timeout -k 1 5 stdbuf -oL nohup setsid touch m',
    'command exec touch m',
    'time touch m',
    'sudo -u me touch m',
    'watch -n 1 touch m',
    "flock lock -c 'touch m'",
    'busybox touch m',
    'export PATH=.; touch m',
  ])('%j', (command) => {
    expect(commands(command).flatMap(({ resource, aliases = [] }) => [resource, ...aliases])).toContain('touch m')
    expect(isOpaque(command)).toBe(false)
  })

  test('git is also named without its global options', () => {
    expect(commands('git -C keys -c a=b --no-pager push -f')[0]?.aliases).toContain('git push -f')
  })

  test.each([
    ['/bin/rm -f $x y', 'rm -f'],
    ['git -C keys "$verb"', 'git'],
    ['xargs rm -f', 'rm -f'],
  ])('of %j, only %j is certain', (command, certain) => {
    expect(commands(command).at(-1)?.certain).toBe(certain)
  })
})

describe('each part needs its own allow, under a name that hides nothing', () => {
  test.each([
    ['mkdir two; touch a', ['mkdir two', 'touch a']],
    ['CI=1 NO_COLOR=1 npm  "test" 2>&1 | tail -5', ['npm test']],
    ['set -euo pipefail; cd keys && timeout 5 bash -c "npm test"', ['npm test']],
    ['./npm test', ['./npm test']],
    ['sudo npm test', ['sudo npm test', 'npm test']],
    ['NODE_OPTIONS=-r npm test', ['NODE_OPTIONS=-r npm test']],
    ['env PATH=. ls', ['PATH=. ls']],
    ['PATH=. bash -c ls', ['PATH=. bash -c ls', 'PATH=. ls']],
    ['PATH=.; ls', ['PATH=.', 'PATH=. ls']],
    ['export A=1; npm test', ['export A=1', 'A=1 npm test']],
    ['for PATH in .; do ls; done', ['PATH=…', 'PATH=… ls']],
    ['ls() { :; }; ls -l', ['ls()', 'ls() -l']],
  ])('%j', (command, expected) => {
    expect(needingAllow(command)).toEqual(expected)
  })

  test('a change late in a loop reaches the commands before it', () => {
    expect(needingAllow('while true; do ls; PATH=.; done')).toContain('PATH=. ls')
  })
})

describe('read-only', () => {
  test.each([
    'sleep 1; echo n1',
    'git status',
    'git --no-pager log --oneline -5 && git diff --stat HEAD~1 -- a.txt',
    "git branch -a; git tag -l 'v*'; git stash list; git show HEAD@{1}",
    'ls -la 2>/dev/null | head -n 3',
    'cat *.txt | sort -rn -k2 | uniq -c | wc -l',
    "grep -rn --include='*.ts' foo . || echo none >&2",
    "rg -n -g '*.ts' foo",
    "find . -name '*.ts' -not -path './x/*' -type f",
    "sed -n '1,20p;/^a[bc]/,$p' a.txt",
    "sed 's/a/b/g' a.txt",
    "jq -r --arg k v '.a' a.txt",
    'diff <(sort a.txt) b.txt',
    '[ -f a.txt ] && /bin/cat a.txt; echo "exit $?"',
    'for i in 1 2; do n=$((n + i)); echo "$n"; done',
    "printf '%s\\n' a; date +%s; command -v node",
    'sleep 1 & job=$!; wait $job',
    '# nothing',
  ])('%j is', (command) => {
    expect(hasEffects(analyse(command))).toBe(false)
  })

  test.each([
    'sort -o b a',
    'sort -rob a',
    'sort --out=b a',
    'sort --compress-program=x a',
    'cd odd && sort *',
    'uniq a b',
    'tree -o b',
    'tree -Lo 1 b',
    "sed 'w b' -e p",
    'git stash -- list',
    'file -C',
    'find . -delete',
    'find . -fprint b',
    'find . -exec cat {} +',
    'rg --pre x a',
    'rg -z a',
    "sed -n 'w b' a",
    "sed -n '1e x' a",
    "sed 's/a/b/w c' a",
    "sed 's/[/]/p/e' a",
    'sed -ni p a',
    'git -c core.pager=x log',
    'git diff --output=b',
    'git diff --ext-diff',
    'git grep -Ox a',
    'git branch new',
    'git branch -D old',
    'git stash',
    'git -C bare log',
    'printf -v x a',
    'date -s now',
    'date 01010000',
    'cat $x',
    'cat -- "$x"',
    'cat ~other/a',
    'cd "$x"; cat a',
    './cat a',
    'ls | xargs cat',
    'echo a > b',
    'env',
    'bash -lc ls',
    'constructor',
  ])('%j is not', (command) => {
    expect(hasEffects(analyse(command))).toBe(true)
  })
})

describe('what cannot be followed is opaque', () => {
  test.each([
    'echo "a',
    'if true; then',
    'echo $(if)',
    "bash -c 'echo \"'",
    '$x a',
    '$(echo ls)',
    '$HOME/ls',
    '/bin/l* a',
    '{ls,a}',
    'eval "$x"',
    'echo ls | sh',
    'bash <(echo ls)',
    'source /dev/stdin',
    "sh -c '((ls))'",
    'env -S "ls a"',
    'timeout $x ls',
    'find . $x',
    "find . -exec sh -c 'echo {}' \\;",
    'git -c alias.x=!ls x',
    'alias ls=rm',
    'hash -p /bin/rm ls',
    'echo a > $x',
    '{ ls; } > "$x"',
    'cd "$x"; ls > a',
    'cat < /dev/tcp/localhost/1',
    'echo a 3<b >/dev/fd/3',
    'x=a; echo $((x))',
    'read x; [[ $x -eq 1 ]]',
    `echo \${!x}`,
    `echo \${x@P}`,
    'declare -n x=PATH',
    'PS4=x',
  ])('%j', (command) => {
    expect(isOpaque(command)).toBe(true)
    expect(commands(command).filter(({ opaque, readOnly }) => opaque && readOnly)).toEqual([])
  })

  test.each([
    ['substitutions', `${'$('.repeat(5000)}ls${')'.repeat(5000)}`],
    ['subshells', `${'( '.repeat(5000)}ls${' )'.repeat(5000)}`],
    ['wrappers', `${'env '.repeat(5000)}ls`],
    ['evals', `${'eval '.repeat(5000)}ls`],
    ['commands', 'ls;'.repeat(100_000)],
    ['braces', '{a,b}'.repeat(500)],
    ['brackets', `${'['.repeat(50_000)}*`],
    ['recursion', 'f() { f; f; }; f'],
  ])('a flood of %s', (_, command) => {
    expect(isOpaque(command)).toBe(true)
  })
})

describe('paths', () => {
  test.each([
    ['mkdir three > b', ['write /w/b', 'write /w/three']],
    ['cat <a >>b 2>/dev/null 3>&1', ['read /w/a', 'write /w/b']],
    ['ls &>b', ['write /w/b', 'read /w']],
    ['cat link/../a', ['read /w/link/../a']],
    [`cat ~/a "$HOME/b" \${PWD}/c '~'`, ['read /h/a', 'read /h/b', 'read /w/c', 'read /w/~']],
    ['cat {a,k{1..2}}', ['read /w/a', 'read /w/k1', 'read /w/k2']],
    ['cat keys/p*', ['read /w/keys', 'read /w/keys/prod']],
    ['cd keys; cat prod', ['read /w/keys', 'read /w/keys/prod']],
    ['cd new && rm a', ['read /w/new', 'write /w/new/a']],
    ['cd new; rm a', ['read /w/new', 'write /w/new/a', 'write /w/a']],
    ['cd new || exit 1; rm a', ['read /w/new', 'write /w/new/a']],
    ['(cd keys); cd keys | :; rm a', ['read /w/keys', 'write /w/a']],
    ['head -n 1 a', ['read /w/a']],
    ['grep -f p a', ['read /w/p', 'read /w/a']],
    ['grep -r x', ['read /w all']],
    ['rg x keys', ['read /w/keys visible']],
    ['rg --hidden x', ['read /w all']],
    ["rg -g '.env*' x", ['read /w all']],
    ['cp -r keys out', ['read /w/keys all', 'write /w/out']],
    ['cp a keys', ['read /w/a', 'write /w/keys/a']],
    ['mv a b', ['read /w/a all', 'write /w/a', 'write /w/b']],
    ['chmod 600 a; chmod -x b', ['write /w/a', 'write /w/b']],
    ['sed -i s/a/b/ a', ['read /w/a', 'write /w/a']],
    ['dd if=a of=~/b', ['read /w/a', 'write /h/b']],
    ['tar czf a.tgz keys', ['write /w/a.tgz', 'read /w/keys all']],
    ['tar -xf a.tgz -C /out', ['read /w/a.tgz', 'write /out']],
    ['source a', ['read /w/a']],
    ['git status', ['read /w']],
  ])('%j', (command, expected) => {
    expect(paths(command)).toEqual(expected)
  })

  test.each([
    ['git show HEAD:keys/prod', 'read /w/keys/prod'],
    ['git -C keys grep x', 'read /w/keys tracked'],
    ['f() { cd /a; return; cd /b; }; f; rm x', 'write /a/x'],
    ["trap 'rm x' EXIT; cd keys", 'write /w/keys/x'],
    ['for f in keys/*; do cat $f; done', 'read /w/keys/prod'],
  ])('%j includes %j', (command, expected) => {
    expect(paths(command)).toContain(expected)
  })

  test('a redirect, a known operand and a guess are told apart', () => {
    const found = analyse('tool a.txt missing --key=keys/prod >out; rm b').filter(isPathIntent)
    expect(found.map(({ resource, operand }) => [path.basename(resource), operand])).toEqual([
      ['out', undefined],
      ['a.txt', 'guessed'],
      ['prod', 'guessed'],
      ['b', 'known'],
    ])
  })
})
