import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { root } from './stamp.mjs'

/** The licence of every package that the bundle takes code from. */
export function thirdPartyNotices(metafiles) {
  const inputs = metafiles
    .flatMap(({ outputs }) => Object.values(outputs))
    .flatMap((output) => Object.keys(output.inputs))
  const folders = new Set(inputs.flatMap((input) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input) ?? []))
  const notices = [...folders].sort().map((folder) => noticeOf(join(root, folder)))
  return ['This package bundles code from the packages below.\n', ...notices].join(`\n${'-'.repeat(80)}\n\n`)
}

function noticeOf(folder) {
  const { name, version, license, author, homepage } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'))
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|copying|notice)/i.test(file))
  if (files.length === 0 && !license) throw new Error(`${name} states no licence, so it cannot be bundled.`)
  const texts = files.map((file) => readFileSync(join(folder, file), 'utf8').trim())
  const credit = ['It ships no licence file.', author && `Author: ${author.name ?? author}`, homepage].filter(Boolean)
  return `${name} ${version} (${license})\n\n${texts.join('\n\n') || credit.join('\n')}\n`
}
