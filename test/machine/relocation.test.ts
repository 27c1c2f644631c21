import { execSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { expect, test } from 'vitest'
import { variablesInCopy } from '../../src/machine/relocation.ts'
import { cliWorld } from '../support/cli.ts'
import { BUBBLEWRAP, describeWith } from '../support/programs.ts'

const bash = (command: string) => ({ calls: [{ name: 'bash', arguments: { command } }] })
const DONE = { text: 'Done.' }
const setTo = (value: number) => bash(`echo V = ${value} > src/shop/__init__.py`)
const is = (value: number) => `python -B -c 'import shop; assert shop.V == ${value}'`

/** A package that is installed as editable in the activated environment `venv`. */
async function project(venv: string) {
  const w = await cliWorld()
  const sh = (command: string) => execSync(command, { cwd: w.cwd, env: w.env, encoding: 'utf8' }).trim()
  sh('mkdir -p src/shop; echo V = 1 > src/shop/__init__.py; echo .venv > .gitignore; git init -q; git add .')
  sh(`git -c user.name=u -c user.email=u@example.org commit -qm 1; python3 -m venv --without-pip ${venv}`)
  const VIRTUAL_ENV = path.resolve(w.cwd, venv)
  Object.assign(w.env, { VIRTUAL_ENV, PATH: `${VIRTUAL_ENV}/bin:${w.env.PATH}` })
  const packages = sh(`echo ${VIRTUAL_ENV}/lib/python3*/site-packages`)
  fs.writeFileSync(`${packages}/__editable__.shop-1.pth`, `${w.cwd}/src\n`)
  return { ...w, sh, packages }
}

describeWith(BUBBLEWRAP, 'a copy of a Python project runs its own code', () => {
  test.each([
    ['.venv', 'auto'],
    ['../envs/shop', 'auto'],
    ['../envs/shop', 'full'],
  ])('in a worktree, with the environment %s, in %s mode', async (venv, mode) => {
    const w = await project(venv)
    w.model.push(setTo(2), bash(`${is(2)} && echo own-$((1 + 1))`), DONE)
    const { code, stderr } = await w.cli('run', '--worktree', 'w', '--mode', mode, '--until', is(2), 'Go.')
    expect({ code, stderr }).toMatchObject({ code: 0, stderr: expect.stringContaining('own-2') })
    w.sh(is(1))
  })

  test("but a hook that runs with the user's rights gets no search path into the worktree", async () => {
    const w = await project('../envs/shop')
    w.env.PATH = `${w.cwd}/bin:${w.env.PATH}`
    const hook = { type: 'command', command: `echo "$PYTHONPATH $PATH" > ${w.root}/seen` }
    fs.mkdirSync(w.home, { recursive: true })
    fs.writeFileSync(`${w.home}/config.yml`, JSON.stringify({ hooks: { Stop: [{ hooks: [hook] }] } }))
    w.model.push(DONE)
    await w.cli('run', '--worktree', 'w', 'Go.')
    expect(fs.readFileSync(`${w.root}/seen`, 'utf8')).toBe(` ${w.env.PATH}\n`)
  })

  test('in a bisect, with an environment outside it', async () => {
    const w = await project('../envs/shop')
    w.model.push(bash('touch notes'), setTo(2), DONE)
    await w.cli('run', 'Go.')
    const { stdout } = await w.cli('bisect', 'last', '--check', is(1), '--json')
    expect(JSON.parse(stdout)).toMatchObject({ status: 'found', step: 2 })
  })
})

test("setuptools' finder counts too, after the user's own path, and other projects are left alone", async () => {
  const w = await project('../envs/shop')
  const mapping = `MAPPING: dict[str, str] = {'tools': '${w.cwd}/lib/tools', 'other': '${w.cwd}-other/other'}\n`
  fs.writeFileSync(`${w.packages}/__editable___tools_1_finder.py`, mapping)
  const env = { PATH: `${w.env.VIRTUAL_ENV}/bin`, PYTHONPATH: `${w.cwd}/own`, PWD: w.cwd, NEAR: `${w.cwd}-other` }
  expect(variablesInCopy(env, w.cwd, '/copy')).toEqual({ PYTHONPATH: '/copy/own:/copy/src:/copy/lib' })
})
