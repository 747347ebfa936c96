import { unique } from '../shared/collections.ts';
import { InputError } from '../shared/errors.ts';
import { oneLine } from '../shared/text.ts';
import { podsWith } from './kubectl.ts';
import type { ScheduledJob } from './slurm-job.ts';

/** The pods with these labels, in the user's own namespace unless another is named. */
export async function readKubernetesJob(selector: string, namespace?: string): Promise<ScheduledJob> {
  const all = await podsWith(selector, namespace ? [`--namespace=${namespace}`] : []);
  const pods = all.filter(({ spec, status }) => spec.nodeName && status.startTime);
  if (pods.length === 0) throw new InputError(`no pod with ${oneLine(selector, 80)} has started on a node`);
  const phases = unique(pods.map(({ status }) => status.phase));
  const endsMs = pods.flatMap(({ status }) =>
    status.containerStatuses.flatMap(({ state }) => Date.parse(state.terminated?.finishedAt ?? '') || []),
  );
  const isOver = phases.every((phase) => phase === 'Succeeded' || phase === 'Failed');
  return {
    nodes: unique(pods.flatMap(({ spec }) => spec.nodeName ?? [])),
    startedAtMs: Math.min(...pods.map(({ status }) => Date.parse(status.startTime ?? ''))),
    ...(isOver && endsMs.length > 0 && { endedAtMs: Math.max(...endsMs) }),
    ...(isOver && { ending: phases.includes('Failed') ? 'died' : 'finished' }),
    logs: [],
  };
}
