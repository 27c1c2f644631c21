import { Worker } from 'node:worker_threads'

const TIME_LIMIT_S = 60

/** An image, and the limits that it must come to fit. */
export interface ScalingJob {
  bytes: Uint8Array
  mediaType: string
  maxSide: number
  maxBytes: number
}

/** An image that fits, and the size that a viewer shows its source at. */
export interface Scaled {
  bytes: Uint8Array
  mediaType: string
  width: number
  height: number
  original: { width: number; height: number }
}

type Outcome = Scaled | { fault: string }

/** Decoding a photo takes hundreds of MB, so one is done at a time. */
let lastJob: Promise<unknown> = Promise.resolve()

/** Scales an image in a thread of its own, so the interface stays live, and a decoder's crash costs only that image. */
export function scaleImage(job: ScalingJob, signal?: AbortSignal): Promise<Outcome> {
  const outcome = lastJob.then(() => runThread(job, signal))
  lastJob = outcome.catch(() => {})
  return outcome
}

async function runThread(job: ScalingJob, signal?: AbortSignal): Promise<Outcome> {
  signal?.throwIfAborted()
  const thread = startThread(job)
  let stop = (): void => {}
  let timer: NodeJS.Timeout | undefined
  try {
    return await new Promise<Outcome>((resolve, reject) => {
      stop = () => reject(signal?.reason)
      signal?.addEventListener('abort', stop)
      timer = setTimeout(resolve, TIME_LIMIT_S * 1000, { fault: `scaling it took over ${TIME_LIMIT_S} s` })
      thread.on('message', resolve).on('error', (error: Error) => {
        // The decoder's only way to refuse is a WebAssembly trap.
        const isTrap = error.name === 'RuntimeError'
        resolve({ fault: isTrap ? 'its pixels are corrupt, or in a form that cannot be decoded' : `${error}` })
      })
    })
  } finally {
    clearTimeout(timer)
    signal?.removeEventListener('abort', stop)
    await thread.terminate()
  }
}

function startThread(job: ScalingJob): Worker {
  const here = import.meta.url
  // Our own streams may carry a protocol, so the decoder's last words must not reach them.
  const options = { workerData: job, env: {}, execArgv: [], stdout: true, stderr: true }
  if (!here.endsWith('.ts')) return new Worker(new URL('../image-worker.js', here), options)
  // Unbundled, the thread needs a TypeScript loader of its own.
  const from = JSON.stringify(here)
  const boot = `require('node:module').createRequire(${from})('jiti').createJiti(${from})('./image-worker.ts')`
  return new Worker(boot, { ...options, eval: true })
}
