import { userInfo } from 'node:os'

/** Who runs this process, for the record of an approval. */
export function userName(): string | undefined {
  try {
    return userInfo().username
  } catch {
    // A container's user often has no entry in /etc/passwd.
    return process.getuid && `uid ${process.getuid()}`
  }
}
