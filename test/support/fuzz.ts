/** The settings of a property that `npm run fuzz` lengthens. FUZZ_RUNS and FUZZ_SEED replace the short run's. */
export function fuzzRuns(short: number): { numRuns: number; seed: number } {
  return { numRuns: Number(process.env.FUZZ_RUNS ?? short), seed: Number(process.env.FUZZ_SEED ?? 1) }
}
