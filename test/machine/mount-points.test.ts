import fs from 'node:fs'
import { expect, test, vi } from 'vitest'
import { bubblewrapArgs } from '../../src/machine/sandbox/bubblewrap.ts'
import type { Layout, Policy } from '../../src/machine/sandbox/layout.ts'
import { scratch } from '../support/world.ts'

const looks = vi.hoisted(() => ({ after: (_path: string) => {} }))

vi.mock('../../src/machine/inspect.ts', async (original) => {
  const real = await original<typeof import('../../src/machine/inspect.ts')>()
  function visibleEntry(path: string) {
    const entry = real.visibleEntry(path)
    looks.after(path)
    return entry
  }
  return { ...real, visibleEntry }
})

/** Plans a sandbox whose own home needs a mount point, and gives where that lies on the host. */
async function planned() {
  const [own, tools] = [await scratch(), await scratch()]
  const base: Layout = new Map([
    ['/home/ann', { access: 'write', from: own.cwd }],
    ['/home/ann/tools', { access: 'read', from: tools.cwd }],
  ])
  const policy = { base, workspace: ['/project'], repositories: [], secret: [] } as unknown as Policy
  const plan = () => bubblewrapArgs(policy, base, { folder: '/session', report: '/session/report', joined: false })
  return { plan, point: own.path('tools') }
}

test('a mount point that a sandbox under construction makes meanwhile is left in place', async () => {
  const { plan, point } = await planned()
  looks.after = (path) => void (path === point && fs.mkdirSync(point, { recursive: true }))
  plan()
  looks.after = () => {}
  expect(fs.existsSync(point)).toBe(true)
})

test('a link that a command has left in the place of a mount point is removed', async () => {
  const { plan, point } = await planned()
  fs.symlinkSync('/etc', point)
  plan()
  expect(fs.lstatSync(point, { throwIfNoEntry: false })).toBeUndefined()
})
