import type { Clock } from '../../shared/clock.ts';
import { append } from '../../shared/collections.ts';
import { expandHostlist } from '../../shared/hostlist.ts';
import { isInForce, type Maintenance, type Quarantine, type Waiver } from '../../shared/operations.ts';
import type { Store } from '../store/store.ts';

export type Decisions = ReturnType<typeof createDecisions>;

/** Waivers, maintenance windows and quarantines: stored first, and read from memory. */
export function createDecisions(store: Store, clock: Clock, onChange: (nodes: readonly string[]) => void) {
  const waivers = new Map<string, Waiver>();
  const waiverIds = new Map<string, string[]>();
  let windows = new Map<string, Maintenance>();

  const quarantines = store.operations.quarantines();

  function remember(waiver: Waiver): string[] {
    const nodes = expandHostlist(waiver.hostlist);
    if (!waivers.has(waiver.id)) for (const node of nodes) append(waiverIds, node, waiver.id);
    waivers.set(waiver.id, waiver);
    return nodes;
  }

  function reload(): void {
    windows = store.operations.maintenance();
    for (const waiver of store.operations.waivers()) remember(waiver);
  }
  reload();

  /** Also a window that has ended, if it was still open at that time. */
  function maintenanceOf(node: string, sinceMs = clock.nowMs()): Maintenance | undefined {
    const window = windows.get(node);
    return window && sinceMs < Date.parse(window.until) ? window : undefined;
  }

  return {
    maintenanceOf,
    reload,
    waivers: (): Waiver[] => [...waivers.values()],
    waiversOn: (node: string): Waiver[] =>
      (waiverIds.get(node) ?? []).flatMap((id) => waivers.get(id) ?? []).filter((w) => isInForce(w, clock.nowMs())),

    putWaiver(waiver: Waiver): void {
      store.operations.putWaiver(waiver);
      onChange(remember(waiver));
    },

    quarantineOf: (node: string): Quarantine | undefined => quarantines.get(node),

    /** Null releases them. */
    putQuarantine(nodes: readonly string[], quarantine: Quarantine | null): void {
      store.operations.putQuarantine(nodes, quarantine);
      for (const node of nodes) {
        if (quarantine) quarantines.set(node, quarantine);
        else quarantines.delete(node);
      }
      onChange(nodes);
    },

    putMaintenance(nodes: readonly string[], window: Maintenance): void {
      store.operations.putMaintenance(nodes, window);
      for (const node of nodes) windows.set(node, window);
      onChange(nodes);
    },
  };
}
