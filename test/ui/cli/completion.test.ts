import fs from 'node:fs'
import { expect, test } from 'vitest'
import { program } from '../../../src/ui/cli/program.ts'
import { CLI, cliWorld } from '../../support/cli.ts'
import { describeWith, FISH, TMUX, ZSH } from '../../support/programs.ts'
import { terminal } from '../../support/terminal.ts'

const COMMANDS = program(() => {}).commands.map((command) => command.name())

/** What bash offers at the end of each line. The words are parted by spaces, as bash would hand them over. */
async function offers(...lines: string[]) {
  const w = await cliWorld()
  const script = w.write('completion.bash', (await w.cli('completion', 'bash')).stdout)
  const ask = (line: string) => {
    const words = line.split(' ')
    const list = words.map((word) => `'${word}'`).join(' ')
    return `COMP_WORDS=(${list}); COMP_CWORD=${words.length - 1}; $completer; echo "\${COMPREPLY[*]}"`
  }
  const setUp = 'source "$0"; completer=$(complete -p reprise | sed "s/.*-F //; s/ .*//")'
  const { stdout, stderr } = await w.start(['-c', [setUp, ...lines.map(ask)].join('\n'), script], { command: ['bash'] })
    .done
  expect(stderr).toBe('')
  return stdout.split('\n').slice(0, -1)
}

test('bash completes commands, flags and choices, wherever they stand', async () => {
  const expected = {
    'reprise ': [...COMMANDS, 'help'].join(' '),
    'reprise ver': 'verify',
    'reprise help ver': 'verify',
    'reprise mcp ': 'add list remove login logout help',
    'reprise mcp add --de': '--deferred',
    'reprise run --max': '--max-steps --max-cost',
    'reprise run --mode ': 'plan ask auto full',
    'reprise run --mode =': 'plan ask auto full',
    'reprise run --mode = p': 'plan',
    'reprise --mode = plan ver': 'verify',
    'reprise -C show export last --format h': 'html',
    'reprise completion ': 'bash zsh fish',
  }
  expect(await offers(...Object.keys(expected))).toEqual(Object.values(expected))
})

test('bash is left to complete file names for a free value, and after "--"', async () => {
  expect(await offers('reprise --patch ', 'reprise import ', 'reprise mcp add x -- node --')).toEqual(['', '', ''])
})

/** The line that the manual gives for a shell's start-up file, after one that defines `reprise`. */
function setUpOf(shell: string, definition: string): string {
  const page = fs.readFileSync(new URL('../../../docs/reference/commands.md', import.meta.url), 'utf8')
  const line = new RegExp(`^\\| ${shell} \\|.*\`(.+)\` \\|$`, 'm').exec(page)[1].replace('\\|', '|')
  return `${definition}\n${line}\n`
}

describeWith(FISH, 'fish', () => {
  test('completes commands, flags, choices and files, once set up as the manual says', async () => {
    const w = await cliWorld()
    w.write('notes.yml', '')
    const expected = {
      'reprise veri': 'verify',
      'reprise help veri': 'verify',
      'reprise mcp ': 'add help list login logout remove',
      'reprise run --max': '--max-cost --max-steps',
      'reprise run --mode ': 'ask auto full plan',
      'reprise run --mode=p': '--mode=plan',
      'reprise --mode plan veri': 'verify',
      'reprise -C show export last --format h': 'html',
      'reprise --patch ': 'notes.yml',
      'reprise import n': 'notes.yml',
      'reprise mcp add x -- node --de': '',
    }
    const setUp = setUpOf('fish', `function reprise; '${process.execPath}' '${CLI}' $argv; end`)
    const ask = 'for line in $argv; echo (complete -C $line | cut -f1 | sort); end'
    const { stdout, stderr } = await w.start(['-c', setUp + ask, ...Object.keys(expected)], { command: ['fish'] }).done
    expect([stderr, ...stdout.split('\n').slice(0, -1)]).toEqual(['', ...Object.values(expected)])
  })
})

describeWith(ZSH, 'zsh', () => {
  describeWith(TMUX, 'on a terminal', () => {
    test('completes commands, flags, choices and files, once set up as the manual says', async () => {
      const w = await terminal()
      w.write('notes.yml', '')
      // Enter shows the line, and does not run it.
      const show = `show() { BUFFER="echo '<$BUFFER>'"; zle accept-line }; zle -N show; bindkey '^M' show; echo ready`
      // Without -u, a machine whose /usr/share is open to all would ask a question.
      const init = 'autoload -Uz compinit && compinit -u'
      w.write('../.zshrc', setUpOf('zsh', `${init}; reprise() { '${process.execPath}' '${CLI}' "$@" }`) + show)
      w.open('zsh -d')
      await w.sees('ready')
      for (const [typed, completed] of [
        ['reprise ver', 'reprise verify'],
        ['reprise mcp add --de', 'reprise mcp add --deferred'],
        ['reprise run --mode pl', 'reprise run --mode plan'],
        ['reprise run --mode=p', 'reprise run --mode=plan'],
        ['reprise -C show export last --format h', 'reprise -C show export last --format html'],
        ['reprise --patch no', 'reprise --patch notes.yml'],
        ['reprise import no', 'reprise import notes.yml'],
      ]) {
        w.keys(typed, 'Tab', 'Enter')
        await w.sees(`\n<${completed}`)
      }
    })
  })
})

test('an unknown shell is a usage error that names the known ones', async () => {
  const { code, stderr } = await (await cliWorld()).cli('completion', 'csh')
  expect([code, stderr]).toEqual([2, expect.stringContaining('bash, zsh, fish')])
})
