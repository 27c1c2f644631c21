export const MEASURE_IDS = ['recovery', 'provenance', 'denial', 'ordering', 'termination', 'prefix'] as const

export type MeasureId = (typeof MEASURE_IDS)[number]
