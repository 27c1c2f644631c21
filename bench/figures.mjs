// The figures that several benchmarks report. Those of a process come from Linux's /proc.
import { readFileSync } from 'node:fs'

export const quantile = (values, q) => values.toSorted((a, b) => a - b)[Math.floor(values.length * q)]
export const median = (values) => quantile(values, 0.5)

/** The peak resident memory of one process, in MB. */
export const peakMb = (pid) => Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024

export const childrenOf = (pid) => readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g) ?? []
