// A harness with nothing but a sandbox, to run as any user and to kill. It answers each message with a command's result.
import { baseLayout } from '../../src/machine/sandbox/base.ts'
import { ownFolders } from '../../src/machine/sandbox/own-folders.ts'
import { probe } from '../../src/machine/sandbox/probe.ts'
import { Sandbox } from '../../src/machine/sandbox/sandbox.ts'
import { Site } from '../../src/machine/sandbox/site.ts'

const home = process.env.HOME
const user = { home, env: process.env, untrusted: [] }
const own = ownFolders(`${home}/.reprise`, `${home}/work`, `${process.pid}`)
const site = new Site(user, `${home}/work`, own)
const bases = {}
const ready = probe(process.env.PATH, [], false).then((found) => {
  if ('cause' in found) throw new Error(found.cause)
  return new Sandbox(found, site.repositories)
})

/** `endAt` terminates the command once it has printed that. */
process.on('message', async ({ id, command, policy: { sparesGit, ...policy }, endAt }) => {
  let [output, termination] = ['', undefined]
  const program = { argv: ['/bin/bash', '-c', command] as const, env: { ...process.env, TMPDIR: '/tmp' } }
  bases[policy.workspace] ??= baseLayout(user, policy.workspace, own)
  const base = await site.complete(bases[policy.workspace])
  const onOutput = (chunk) => {
    output += chunk
    if (endAt && output.includes(endAt)) termination ??= running.terminate()
  }
  const manner = { folder: site.folder, sparesGit, onOutput }
  const { running, outcome } = await (await ready).start(program, { ...policy, base }, manner)
  const { exit, undone } = await outcome
  process.send({ id, output, ...exit, undone, termination: await termination })
})
process.on('disconnect', async () => {
  await (await ready).close()
  await site.close()
})
