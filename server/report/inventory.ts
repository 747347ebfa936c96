import { naturalOrder } from '../../shared/collections.ts';
import type { Cohort } from '../judge/check.ts';
import { versionsOf } from '../judge/inventory.ts';
import { leafOf } from '../judge/rails.ts';
import type { Inventory, InventoryPart } from './digest-schema.ts';

export function inventoryOf(cohort: Cohort, node: string): Inventory {
  const { gpus, rdma, host } = cohort.factsOf(node);
  const versions = Object.entries(versionsOf(cohort, node)).filter(([, values]) => values.length > 0);
  const serial = host?.value?.serial;
  const parts: InventoryPart[] = [
    ...(serial ? [{ kind: 'system' as const, name: 'system', slot: '', model: null, serial }] : []),
    ...(gpus?.value?.gpus ?? []).map(({ index, pciAddress, model, serial }) => ({
      kind: 'gpu' as const,
      name: `GPU ${index}`,
      slot: pciAddress ?? `GPU ${index}`,
      model,
      serial,
    })),
    ...(rdma?.value?.ports ?? [])
      .toSorted((a, b) => naturalOrder(a.name, b.name))
      .map(({ name, pciAddress, board, guid }) => ({
        kind: 'adapter' as const,
        name,
        slot: pciAddress ?? name,
        model: board,
        serial: guid,
      })),
  ];
  return {
    node,
    profile: cohort.profile.name,
    leaf: leafOf(cohort, node, 0),
    cpu: host?.value?.cpu.model ?? null,
    memoryGiB: host?.value?.memoryGiB ?? null,
    versions: Object.fromEntries(versions.map(([name, values]) => [name, values.join(', ')])),
    parts,
  };
}
