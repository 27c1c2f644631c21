import { expect, test } from 'vitest'
import { scratch } from '../../test/support/world.ts'
import { readTasks } from '../dist/tasks-file.js'

const read = async (text: string) => readTasks((await scratch()).write('tasks.jsonl', text))
const withRepository = (repository: string) => read(JSON.stringify({ prompt: 'a', repository }))

test.each([
  'https://s3cret@example.org/shop.git',
  ' HTTPS://s3cret:@example.org/shop.git',
  'https://me:s3cret/x@example.org/shop.git',
  'https://me:s3cret#x@example.org/shop.git',
  'helper::https://s3cret@example.org/shop.git',
  'ssh://me:s3cret@example.org/shop.git',
])('%s is refused, and not repeated', async (repository) => {
  const { message } = await withRepository(repository).catch((error) => error)
  expect(message).toMatch(/:1: repository: holds a password, or a user name/)
  expect(message).not.toContain('s3cret')
})

test.each([
  'git@example.org:shop.git',
  'ssh://git@example.org:2222/shop.git',
  'https://example.org:8443/@team/shop.git',
  'https://[::1]:8443/@team/shop.git',
  '/srv/me@work/shop',
])('%s is taken as it is', async (repository) => {
  expect(await withRepository(repository)).toEqual([{ prompt: 'a', repository }])
})

test('a path from ~ and a JSON array are each refused with the way out', async () => {
  await expect(withRepository('~/shop')).rejects.toThrow(/starts with ~.*Write the whole path/)
  await expect(read('[\n  {"prompt": "a", "repository": "."}\n]\n')).rejects.toThrow(/is a JSON array.*jq -c/)
})

test.each([
  [{ setup: ' ' }, 'setup: must not be empty'],
  [{ env: { 'A B': '1' } }, 'env.A B: must be the name of a variable'],
  [{ env: { A: 1 } }, 'env.A: .*string'],
  [{ secrets: { A: 's3cret' } }, 'secrets: must be a list of names'],
  [{ secrets: ['A=s3cret'] }, 'secrets.0: must be the name of a variable'],
  [{ secrets: ['A'], env: { A: 's3cret' } }, 'env.A: is among the secrets'],
  [{ hosts: ['https://example.org'] }, 'hosts.0: must be a host'],
  [{ hosts: ['example.org:443'] }, 'hosts.0: must be a host'],
  [{ submodules: 'yes' }, 'submodules: .*boolean'],
])('%j is refused before anything starts', async (more, fault) => {
  const { message } = await read(JSON.stringify({ prompt: 'a', repository: '.', ...more })).catch((error) => error)
  expect([message, message.includes('s3cret')]).toEqual([expect.stringMatching(`:1: ${fault}`), false])
})
