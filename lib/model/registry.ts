import { createCheck } from './validate'

/** The subset of a `Registry` of @prometheus-io/client or prom-client that is used. Structural, so neither is required. */
export interface PrometheusRegistry {
  registerMetric(metric: never): void
  getSingleMetric(name: string): unknown
}

export const checkRegistry = createCheck<PrometheusRegistry>(
  'a Registry of @prometheus-io/client or prom-client',
  (value) => {
    const { registerMetric, getSingleMetric } = (value ?? {}) as Record<string, unknown>
    return typeof registerMetric === 'function' && typeof getSingleMetric === 'function'
  }
)
