import type { Change } from '../../../shared/changes.ts';
import { sleep } from '../../../shared/clock.ts';
import { unless } from '../../../shared/kubernetes.ts';
import { oneLine } from '../../../shared/text.ts';
import type { Store } from '../../store/store.ts';
import { causeOf, reasonOf } from './marks.ts';
import type { ClusterNodes } from './nodes.ts';
import { type Link, persist } from './persist.ts';

const POLL_MS = 1000;
const CURSOR = 'kubernetes';

function eventOf(change: Extract<Change, { node: string }>) {
  const { id, at, node, from, to, gate } = change;
  const cause = to === 'pass' ? change.findings.find(({ code }) => code === 'trend.sinking') : causeOf(change);
  return {
    // The same at each try, so that none is made twice.
    metadata: { name: `${node}.gpugate-${id}-${Date.parse(at)}` },
    // `kubectl describe node` looks for the name in the place of the uid.
    involvedObject: { apiVersion: 'v1', kind: 'Node', name: node, uid: node },
    source: { component: 'gpugate' },
    type: cause || gate === 'deny' ? 'Warning' : 'Normal',
    reason: reasonOf(cause?.code ?? `status.${to}`),
    message: oneLine(`${to} (was ${from}), and the gate says ${gate}${cause ? `: ${cause.message}` : ''}`),
    firstTimestamp: at,
    lastTimestamp: at,
    count: 1,
  };
}

/** An Event for each of a node's changes in the log. */
export function startEvents({ changes }: Store, nodes: ClusterNodes, link: Link): void {
  let cursor = changes.cursorOf(CURSOR, changes.lastId());
  persist('writing an event', link, async () => {
    const [change] = nodes.isCurrent() ? changes.after(cursor, 1) : [];
    if (!change) return sleep(link.clock, POLL_MS, link.signal);
    if ('node' in change && nodes.get(change.node))
      await link.api.write('POST', '/api/v1/namespaces/default/events', eventOf(change)).catch(unless(409, 422));
    changes.moveCursor(CURSOR, change.id);
    cursor = change.id;
  });
}
