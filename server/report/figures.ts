import { naturalOrder } from '../../shared/collections.ts';
import { type Digest, type Inventory, isPast, type MeasureInfo, type NodeFigures } from '../engine/model/digest.ts';
import type { Store } from '../store/store.ts';
import type { ReportMeasure } from './model.ts';

/** Each node's figures from the given digests, in which a later run replaces an earlier one measure by measure. */
export function measuresIn(
  digests: readonly Digest[],
  isWanted: (digest: Digest, node: string) => boolean = () => true,
): ReportMeasure[] {
  const measures = new Map<string, { info: MeasureInfo; among: number; byNode: Map<string, Record<string, number>> }>();
  for (const digest of digests) {
    for (const { inventory, figures } of digest.nodes) {
      if (!isWanted(digest, inventory.node)) continue;
      for (const info of digest.run.measures) {
        const values = info.profile === inventory.profile && figures.values[info.id];
        if (!values) continue;
        // The title holds the size.
        const key = `${info.profile} ${info.id} ${info.title}`;
        const measure = measures.get(key) ?? { info, among: 0, byNode: new Map() };
        // The peers' floor of a small retest says little of the others.
        if (digest.nodes.length >= measure.among) Object.assign(measure, { info, among: digest.nodes.length });
        measure.byNode.set(inventory.node, { ...measure.byNode.get(inventory.node), ...values });
        measures.set(key, measure);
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

export const isPastFirmLimit = (
  { lowerIsBetter, limits }: Pick<MeasureInfo, 'lowerIsBetter' | 'limits'>,
  value: number,
): boolean => limits.some((limit) => !limit.provisional && isPast(value, limit, lowerIsBetter));

export interface LatestFigures {
  measures: { info: MeasureInfo; values: Record<string, number> }[];
  retransmits: NodeFigures['retransmits'];
}

/** A node's figures from the runs that its verdict rests on, in which a later run replaces an earlier one part by part. */
export function latestFiguresOf(
  store: Store,
  node: string,
  runIds: readonly string[],
  measuresOf = (id: string) => store.acceptance.digests.section(id, 'measures'),
): LatestFigures {
  const measures = new Map<string, LatestFigures['measures'][number]>();
  const retransmits = new Map<string, NodeFigures['retransmits'][number]>();
  for (const id of runIds) {
    const figures = store.acceptance.digests.figuresOf(id, node);
    if (!figures) continue;
    const infos = measuresOf(id).filter((info) => info.profile === figures.profile && figures.values[info.id]);
    for (const info of infos)
      measures.set(info.id, { info, values: { ...measures.get(info.id)?.values, ...figures.values[info.id] } });
    for (const rate of figures.retransmits) retransmits.set(`${rate.protocol} ${rate.link}`, rate);
  }
  return { measures: [...measures.values()], retransmits: [...retransmits.values()] };
}

/** As a list of one, or of none. */
export const lastInventoryOf = (store: Store, node: string, runIds: readonly string[]): Inventory[] =>
  runIds
    .toReversed()
    .flatMap((id) => store.acceptance.digests.inventoryOf(id, node) ?? [])
    .slice(0, 1);
