import { defineConfig } from 'vitest/config'

export default defineConfig({
  // Each file starts its own servers and workers, which is all that two cores can carry.
  test: { include: ['test/**/*.test.ts'], testTimeout: 120_000, hookTimeout: 120_000, fileParallelism: false },
})
