import type { Clock } from '../../shared/clock.ts';
import { messageOf } from '../../shared/errors.ts';
import type { Log } from '../../shared/log.ts';
import type { NodeRecord } from '../engine/verdict/record.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { AuditEntry } from '../store/audit.ts';
import type { Store } from '../store/store.ts';

/** Makes live news count at once, and stores it when the database can be written. */
export function createRecorder({ store, fleet, clock, log }: { store: Store; fleet: Fleet; clock: Clock; log: Log }) {
  const unsaved = new Set<string>();
  const unaudited: AuditEntry[] = [];
  let isCapped = false;

  const audit = (action: string, subject: string, detail: AuditEntry['detail']) =>
    unaudited.push({ atMs: clock.nowMs(), actor: 'gpugate', action, subject, detail });

  function flush(): void {
    try {
      store.transaction(() => {
        for (const node of unsaved) store.records.put(node, fleet.recordOf(node));
        for (const entry of unaudited) store.audit.add(entry);
      });
      unsaved.clear();
      unaudited.length = 0;
    } catch (error) {
      log.error(`live health is kept in memory until the database can be written: ${messageOf(error)}`);
    }
  }

  return {
    retry: (): void => void (unsaved.size + unaudited.length > 0 && flush()),

    record(node: string, record: NodeRecord): void {
      if (record === fleet.recordOf(node)) return;
      const before = fleet.verdictOf(node).status;
      fleet.setRecord(node, record);
      const { status, reason } = fleet.verdictOf(node);
      if (status !== before) {
        log[status === 'fail' ? 'warn' : 'info']({ node, before, status, reason }, 'live health changed a status');
        audit('live.status', node, { before, status, reason });
      }
      unsaved.add(node);
      flush();
    },

    alertIfCapped(): void {
      const cap = fleet.denialCap();
      if (cap.heldBack > 0 === isCapped) return;
      isCapped = !isCapped;
      if (isCapped) log.error(cap, 'more nodes have failed than the gate may deny; see `gpugate status --would-deny`');
      else log.info(cap, 'the failed nodes are within the cap again');
      audit(isCapped ? 'gate.cap-exceeded' : 'gate.cap-cleared', 'fleet', cap);
      flush();
    },
  };
}
