import { naturalOrder } from '../../../shared/collections.ts';
import { sum } from '../../../shared/stats.ts';
import { ratePerSecond } from '../kit/counters.ts';
import { leafOf } from '../kit/layout.ts';
import { physicalPortsOf } from '../kit/links.ts';
import { fabricPortsOf } from '../kit/parts.ts';
import { versionsOf } from '../kit/versions.ts';
import type { Cohort } from '../model/check.ts';
import type { Inventory, InventoryPart, Retransmits } from '../model/digest.ts';

export function inventoryOf(cohort: Cohort, node: string): Inventory {
  const { gpus, host, bootLog, pci } = cohort.factsOf(node);
  const versions = Object.entries(versionsOf(cohort, node)).filter(([, values]) => values.length > 0);
  const serial = host?.value?.serial;
  const parts: InventoryPart[] = [
    ...(serial ? [{ kind: 'system' as const, name: 'system', slot: '', model: null, serial }] : []),
    ...(gpus?.value?.gpus ?? []).map(({ index, pciAddress, model, serial, uuid }) => ({
      kind: 'gpu' as const,
      name: `GPU ${index}`,
      slot: pciAddress ?? `GPU ${index}`,
      model,
      serial,
      ...(uuid && { uuid }),
    })),
    ...physicalPortsOf(cohort.factsOf(node))
      .toSorted((a, b) => naturalOrder(a.name, b.name))
      .map(({ name, pciAddress, board, guid }) => ({
        kind: 'adapter' as const,
        name,
        slot: pciAddress ?? name,
        model: board,
        serial: guid,
      })),
  ];
  const unread = [
    !bootLog?.value && 'the kernel log',
    Object.values(pci?.value?.bridges ?? {}).some(({ acsRedirects }) => acsRedirects === null) && 'ACS',
    !serial && "the chassis's serial number",
  ].flatMap((what) => what || []);
  return {
    node,
    ...(cohort.spec.launch && { unread }),
    profile: cohort.profile.name,
    leaf: leafOf(cohort, node, 0),
    cpu: host?.value?.cpu.model ?? null,
    memoryGiB: host?.value?.memoryGiB ?? null,
    versions: Object.fromEntries(versions.map(([name, values]) => [name, values.join(', ')])),
    parts,
  };
}

/** The adapters' counts of packets that had to be sent again. */
const RDMA_COUNTERS = ['packet_seq_err', 'local_ack_timeout_err'];

/** Each port's, between the run's first probe and its last. A counter that is unknown or was reset gives no rate. */
export function rdmaRetransmitsOf(cohort: Cohort, node: string): Retransmits[] {
  const [first, last] = [cohort.probeOf(node), cohort.closingProbeOf(node)];
  if (!first || !last || last.endedAtMs <= first.endedAtMs) return [];
  return fabricPortsOf(cohort, node).flatMap(({ name, counters }) => {
    const later = last.results[0]?.facts.rdma?.value?.ports.find((port) => port.name === name)?.counters;
    const rises = RDMA_COUNTERS.map((counter) => Number(later?.[counter]) - Number(counters[counter]));
    if (!rises.every((rise) => rise >= 0)) return [];
    return [{ protocol: 'rdma', link: name, perSecond: ratePerSecond(sum(rises), last.endedAtMs - first.endedAtMs) }];
  });
}
