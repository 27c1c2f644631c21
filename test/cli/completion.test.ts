import { expect, test } from 'vitest'
import { program } from '../../src/cli/program.ts'
import { cliWorld } from '../support/cli.ts'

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
    'reprise mcp ': 'add list remove help',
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

test("zsh gets bash's function, and fish a line for each command and flag, with its quotes escaped", async () => {
  const w = await cliWorld()
  const [bash, zsh, fish] = await Promise.all(['bash', 'zsh', 'fish'].map((shell) => w.cli('completion', shell)))
  expect(zsh.stdout).toContain(`bashcompinit\n${bash.stdout}`)
  expect(fish.stdout).toContain("-n '__reprise_at reprise' -f -a show -d 'print a session\\'s transcript'\n")
  expect(fish.stdout).toContain("-n '__reprise_at reprise run' -l mode -x -a 'plan ask auto full'")
})

test('an unknown shell is a usage error that names the known ones', async () => {
  const { code, stderr } = await (await cliWorld()).cli('completion', 'csh')
  expect([code, stderr]).toEqual([2, expect.stringContaining('bash, zsh, fish')])
})
