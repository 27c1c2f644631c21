import { fileURLToPath } from 'node:url'
import type { Trial } from './programs.ts'

const folder = (path: string) => fileURLToPath(new URL(path, import.meta.url))

/** A Python that has Harbor. */
export const PYTHON = process.env.HARBOR_PYTHON ?? 'python3'
export const HARBOR: Trial = [PYTHON, '-c', 'import importlib.metadata as installed; installed.version("harbor")']

/** Finds the adapter and the stand-in for Docker, and turns off all that would call home. */
export const HARBOR_ENV = {
  PYTHONPATH: `${folder('harbor')}:${folder('../../examples')}`,
  PYTHONDONTWRITEBYTECODE: '1',
  HARBOR_TELEMETRY: 'off',
  LITELLM_LOCAL_MODEL_COST_MAP: 'True',
  DO_NOT_TRACK: '1',
}
