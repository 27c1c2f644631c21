import { userInfo } from 'node:os'
import { attempt } from '../core/protocol/attempt.ts'

/** Who runs this process, for the record of an approval. */
export function userName(): string | undefined {
  // A container's user often has no entry in /etc/passwd.
  return attempt(() => userInfo().username) ?? (process.getuid && `uid ${process.getuid()}`)
}
