import { once } from 'node:events'
import { Worker } from 'node:worker_threads'
import { within } from '../core/protocol/signals.ts'
import { Slots } from '../core/tools/slots.ts'

/** On two cores a 12-megapixel photo takes about 2 s and 250 MB, and the largest image about 12 s and 1 GB. */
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
const decoders = new Slots(1)

/** Scales an image in a thread of its own, so the interface stays live, and a decoder's crash costs only that image. */
export function scaleImage(job: ScalingJob, signal?: AbortSignal): Promise<Outcome> {
  return decoders.run(() => runThread(job, signal))
}

async function runThread(job: ScalingJob, signal?: AbortSignal): Promise<Outcome> {
  signal?.throwIfAborted()
  const thread = startThread(job)
  try {
    const answer = await within(once(thread, 'message', { signal }), TIME_LIMIT_S * 1000)
    return answer?.[0] ?? { fault: `scaling it took over ${TIME_LIMIT_S} s` }
  } catch (error) {
    signal?.throwIfAborted()
    // The decoder's only way to refuse is a WebAssembly trap.
    const isTrap = (error as Error).name === 'RuntimeError'
    return { fault: isTrap ? 'its pixels are corrupt, or in a form that cannot be decoded' : `${error}` }
  } finally {
    // An error that is already on its way must not be left without a listener.
    await thread.on('error', () => {}).terminate()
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
