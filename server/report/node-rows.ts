import type { Standing } from '../../shared/delivery.ts';
import type { Status } from '../../shared/verdict.ts';
import type { Report } from './model.ts';

export interface NodeRow {
  name: string;
  /** Its standing in a delivery, and otherwise its status. */
  status: Status | Standing;
  accepted: boolean;
  reason?: string;
}

/** Every node that the report answers for, those that never appeared too. */
export function rowsOfNodes({ nodes, delivery }: Pick<Report, 'nodes' | 'delivery'>): NodeRow[] {
  return delivery
    ? delivery.nodes.map(({ name, standing, reason }) => ({
        name,
        status: standing,
        accepted: standing === 'accepted',
        reason,
      }))
    : nodes.map(({ name, status, accepted, reason }) => ({ name, status, accepted, reason }));
}
