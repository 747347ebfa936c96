import { naturalOrder } from '../../shared/collections.ts';
import type { Digest, Inventory, MeasureInfo, MeasureLimit } from './digest-schema.ts';
import type { ReportMeasure } from './model.ts';

/** Each node's figures from the given digests, in which a later run replaces an earlier one measure by measure. */
export function measuresIn(
  digests: readonly Digest[],
  isWanted: (digest: Digest, node: string) => boolean = () => true,
): ReportMeasure[] {
  const measures = new Map<string, { info: MeasureInfo; byNode: Map<string, Record<string, number>> }>();
  for (const digest of digests) {
    for (const { inventory, figures } of digest.nodes) {
      if (!isWanted(digest, inventory.node)) continue;
      for (const info of digest.run.measures) {
        const values = info.profile === inventory.profile && figures.values[info.id];
        if (!values) continue;
        const key = `${info.profile} ${info.id}`;
        const byNode = measures.get(key)?.byNode ?? new Map<string, Record<string, number>>();
        measures.set(key, { info, byNode: byNode.set(inventory.node, { ...byNode.get(inventory.node), ...values }) });
      }
    }
  }
  return [...measures.values()].map(({ info, byNode }) => ({ ...info, values: Object.fromEntries(byNode) }));
}

/** Each node's last inventory in which anything could be read. */
export function inventoryIn(digests: readonly Digest[]): Inventory[] {
  const latest = new Map<string, Inventory>();
  for (const { inventory } of digests.flatMap(({ nodes }) => nodes))
    if (inventory.parts.length > 0 || !latest.has(inventory.node)) latest.set(inventory.node, inventory);
  return [...latest.values()].sort((a, b) => naturalOrder(a.node, b.node));
}

export const isPast = ({ lowerIsBetter }: MeasureInfo, value: number, limit: MeasureLimit): boolean =>
  lowerIsBetter ? value > limit.value : value < limit.value;
