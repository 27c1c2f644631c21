import fs from 'node:fs'
import { expect, test } from 'vitest'
import { replaceFile } from '../../src/machine/files.ts'
import { scratch } from '../support/world.ts'

test('a file that changed since it was loaded is not replaced', async () => {
  const place = await scratch()
  const file = place.write('a', 'mine')
  const loaded = fs.lstatSync(file)
  place.write('a', 'theirs')
  await expect(replaceFile(file, Buffer.from('new'), loaded)).rejects.toMatchObject({ code: 'FILE_CHANGED' })
  expect(place.read('a')).toBe('theirs')
  expect(fs.readdirSync(place.cwd)).toEqual(['a'])
})

test('a cancelled replacement leaves the file and no draft', async () => {
  const place = await scratch()
  const file = place.write('a', 'old')
  await expect(replaceFile(file, Buffer.from('new'), fs.lstatSync(file), AbortSignal.abort())).rejects.toThrow()
  expect(place.read('a')).toBe('old')
  expect(fs.readdirSync(place.cwd)).toEqual(['a'])
})
