import type { Measured } from './bench/history.ts';
import { hitchOf } from './bench/history.ts';
import type { Attempt } from './evidence.ts';
import { attemptId } from './evidence.ts';
import { isGpuAttempt, measureGpus } from './gpu/measurement.ts';
import { isLoopbackAttempt, measureLoopback } from './link/loopback-analysis.ts';
import { isLinkAttempt, measureLink } from './link/measurement.ts';
import { isNcclAttempt, measure } from './nccl/measurement.ts';

/** One account of any benchmark's attempt, with a value for each GPU or port where it has several. Null for a probe. */
export function measureAttempt(attempt: Attempt): Measured | null {
  if (isNcclAttempt(attempt)) return measure(attempt);
  if (isLinkAttempt(attempt)) return measureLink(attempt);
  if (attempt.task.kind === 'probe') return null;
  const parts = isGpuAttempt(attempt)
    ? measureGpus(attempt)
    : isLoopbackAttempt(attempt)
      ? measureLoopback(attempt)
      : [measureDcgm(attempt)];
  return {
    id: attemptId(attempt),
    attempt: { ...attempt, task: attempt.task },
    nodes: attempt.results.map(({ node }) => node),
    usable: parts.every(({ usable }) => usable),
    hitches: parts.flatMap(({ hitches }) => hitches).slice(0, 1),
    trouble: parts.find(({ trouble }) => trouble)?.trouble ?? null,
    values: parts.flatMap(({ values }) => values),
  };
}

function measureDcgm({ results }: Attempt): Pick<Measured, 'usable' | 'hitches' | 'trouble' | 'values'> {
  const { value, error } = results[0]?.facts.dcgm ?? {};
  const hitches = results.flatMap((result) => hitchOf(result, () => error?.message ?? value?.runtimeError));
  const failed = value?.tests.filter(({ status }) => status === 'fail').map(({ name }) => name) ?? [];
  return {
    usable: hitches.length === 0,
    hitches,
    trouble: failed.length > 0 ? { symptom: 'error', detail: `failed: ${failed.join(', ')}` } : null,
    values: [],
  };
}
