import { groupsOf, unique } from '../../../shared/collections.ts';
import type { BootEvent } from '../../../shared/facts/boot-log.ts';
import type { Facts } from '../../../shared/facts/index.ts';
import type { Finding } from '../../../shared/finding.ts';
import type { EventPattern } from '../../../shared/gen/gpugate/v1/agent.ts';
import { fitsAny } from '../../../shared/live.ts';
import { defineCodes } from '../model/outcome.ts';

/** `application`: a job's own bug, which never counts against a node. */
type XidClass = 'application' | 'notice' | 'reset' | 'reboot';

const TABLE: [XidClass, meaning: string, ...codes: number[]][] = [
  ['application', 'graphics engine exception', 13],
  ['application', 'memory page fault', 31],
  ['application', 'a channel was stopped', 43],
  ['application', 'clean-up after an earlier error or a killed job', 45],
  ['application', 'video or class error', 68, 69],
  ['notice', 'a memory row was marked for remapping', 63],
  ['notice', 'a high rate of corrected memory errors', 92],
  ['notice', 'a memory error, contained to one job', 94],
  ['reset', 'the GPU stopped processing', 46],
  ['reset', 'double-bit memory error', 48],
  ['reset', 'an internal microcontroller halted', 62],
  ['reset', 'a memory row could not be remapped', 64],
  ['reset', 'NVLink error', 74, 144, 145, 146, 147, 148, 149, 150, 155],
  ['reset', 'an uncontained memory error', 95],
  ['reset', 'context switch timeout', 109],
  ['reset', 'security fault', 110],
  ['reset', "the GPU's system processor failed or timed out", 119, 120],
  ['reset', 'link training failed', 136],
  ['reset', 'an unrecovered memory error', 140],
  ['reset', 'the GPU failed to initialise', 143],
  ['reset', 'the driver asks for a recovery action', 154],
  ['reset', 'a resource was retired', 156],
  ['reset', 'fatal timeout', 158],
  ['reboot', 'the GPU fell off the bus', 79],
];

/** Classed by NVIDIA's Xid catalogue. A code that is not here is a notice. */
const XIDS = new Map(
  TABLE.flatMap(([kind, meaning, ...codes]) => codes.map((code) => [code, { kind, meaning }] as const)),
);

/** Every link corrects an error now and then. */
const MANY_CORRECTED_PCIE_ERRORS = 100;
/** Restarting the network takes a link down too. */
const MANY_LINK_DOWNS = 5;

export const kernelCodes = defineCodes({
  'kernel.xid': {
    meaning: 'The driver logged a GPU error in this boot. Those that applications cause are ignored',
    remedy: 'Drain the node and reboot it, which resets the GPU. If the same Xid returns, have the GPU replaced.',
  },
  'kernel.gpu-off-bus': {
    meaning: 'A GPU fell off the PCIe bus',
    remedy: 'Power-cycle the node. If it happens again, have its power, cooling and seating checked.',
  },
  'kernel.gpu-init': {
    meaning: 'The driver failed to start a GPU. It only warns, since a later try may have worked',
    remedy: 'If the GPU is missing, power-cycle the node, and have the GPU replaced if it stays away.',
  },
  'kernel.log-wrapped': {
    meaning: "The kernel's ring buffer has lost its oldest lines, so an early event may be unseen",
    remedy: 'Run `journalctl -k -b > boot.log`, and `gpugate inspect boot.log`. A larger log_buf_len keeps more.',
  },
  'kernel.sxid': {
    meaning: 'An NVSwitch logged an error',
    remedy:
      'If it is fatal, reboot: restarting Fabric Manager alone does not mend it. If it returns, have the baseboard checked.',
  },
  'kernel.pcie': {
    meaning: 'A PCIe link logged an uncorrected error, or many corrected ones',
    remedy: 'Have the device, its riser and its cables reseated, and reboot.',
  },
  'kernel.machine-check': {
    meaning: 'The CPU or its memory logged a hardware error',
    remedy:
      "Read the BMC's event log for the DIMM or socket, and have it replaced if the error is uncorrected or repeats.",
  },
  'kernel.panic': {
    meaning: 'The kernel panicked',
    remedy: "Read the call trace above it for the driver at fault, and the BMC's event log.",
  },
  'kernel.nvlink': {
    meaning: "The driver cannot detect a GPU's NVLinks. On a live node it only warns, and the tests decide",
    remedy: 'Reboot. If it returns, have the baseboard checked.',
  },
  'kernel.iommu': {
    meaning: "The IOMMU refused a device's DMA. On a live node it only warns, since a job can cause it",
    remedy: 'If the device is a GPU or an adapter, set iommu=pt or turn the IOMMU off, and turn ACS off.',
  },
  'kernel.api-mismatch': {
    meaning:
      "A program's driver libraries do not match the kernel module. On a live node it only warns, since they may be a container's",
    remedy: 'Reboot if the driver was upgraded while loaded. Otherwise take the driver libraries out of the image.',
  },
  'kernel.link-flaps': {
    meaning:
      "An adapter's link went down five times or more. On a live node it only warns, and the port's counters decide",
    remedy: 'Reseat or replace the cable, then try another port of the switch.',
  },
  'kernel.mlx5': {
    meaning: "A network adapter's driver logged a fault",
    remedy: "Reboot, and check the adapter's firmware, cooling and cable.",
  },
});

const pattern = (kind: BootEvent['kind'], only: Partial<EventPattern> = {}): EventPattern => ({
  kind,
  codes: [],
  levels: [],
  topics: [],
  ...only,
});

/** Agents get this list too, to close their local gates by. */
export const FATAL_EVENTS: EventPattern[] = [
  pattern('fallen-off-bus'),
  pattern('xid', {
    codes: [...XIDS].flatMap(([code, { kind }]) => (kind === 'reset' || kind === 'reboot' ? [code] : [])),
    levels: ['', 'fatal', 'uncorrected'],
  }),
  pattern('sxid', { levels: ['fatal'] }),
  pattern('mce', { levels: ['fatal', 'uncorrected'] }),
  pattern('aer', { levels: ['fatal'] }),
  pattern('mlx5', { topics: ['health'] }),
];

/** On a live node our own probes and tests show whether these last. A file has nothing else to go by. */
const FATAL_IN_A_FILE: EventPattern[] = [
  ...FATAL_EVENTS,
  ...(['panic', 'nvlink', 'api-mismatch', 'link-down'] as const).map((kind) => pattern(kind)),
  pattern('iommu', { levels: ['uncorrected'] }),
];

export const isNodesOwnXid = ({ kind, code }: BootEvent): boolean =>
  kind === 'xid' && XIDS.get(code ?? 0)?.kind !== 'application';

interface Classed {
  event: BootEvent;
  code: keyof typeof kernelCodes.table;
  fatal: boolean;
  what: string;
}

function classify(event: BootEvent, fatal: EventPattern[]): Classed | null {
  const { kind, code, level, topic, count } = event;
  const as = (finding: Classed['code'], what: string) => ({
    event,
    code: finding,
    fatal: fitsAny(fatal, event),
    what,
  });
  const grade = topic === 'previous-boot' ? 'in the previous boot' : (level ?? 'logged');
  if (kind === 'fallen-off-bus') return as('kernel.gpu-off-bus', 'fallen off the bus');
  if (kind === 'gpu-init') return as('kernel.gpu-init', 'RmInitAdapter failed');
  if (kind === 'sxid') return as('kernel.sxid', `SXid ${code}`);
  if (kind === 'mce') return as('kernel.machine-check', `machine check (${grade})`);
  if (kind === 'mlx5') return as('kernel.mlx5', `adapter ${topic} event`);
  if (kind === 'panic') return as('kernel.panic', 'a panic');
  if (kind === 'nvlink') return as('kernel.nvlink', 'that NVLinks cannot be detected');
  if (kind === 'iommu') return as('kernel.iommu', 'IOMMU faults');
  if (kind === 'api-mismatch') return as('kernel.api-mismatch', "a mismatch of the driver's versions");
  if (kind === 'link-down')
    return count < MANY_LINK_DOWNS ? null : as('kernel.link-flaps', `${count} drops of its link`);
  if (kind === 'aer') {
    const trivial = level === 'corrected' && count < MANY_CORRECTED_PCIE_ERRORS;
    return trivial ? null : as('kernel.pcie', `PCIe error (${grade})`);
  }
  const xid = XIDS.get(code ?? 0);
  return xid?.kind === 'application' ? null : as('kernel.xid', `Xid ${code}${xid ? ` (${xid.meaning})` : ''}`);
}

/** Whether the probes still see the part as broken. */
function isConfirmed({ kind, pciAddress }: BootEvent, facts: Facts): boolean {
  if (kind === 'mlx5')
    return facts.rdma?.value?.ports.some((port) => port.pciAddress === pciAddress && port.state !== 'ACTIVE') ?? false;
  const gpus = facts.gpus?.value?.gpus;
  if (kind === 'sxid')
    return (
      gpus?.some(({ fabric }) => fabric.problems.length > 0 || (fabric.status ?? 'Success') !== 'Success') ?? false
    );
  if (kind !== 'xid' && kind !== 'fallen-off-bus') return false;
  if (!gpus) return facts.gpus?.error?.cause === 'timeout' || facts.gpus?.error?.cause === 'failed';
  const gpu = gpus.find((each) => each.pciAddress === pciAddress);
  if (!gpu) return pciAddress !== null;
  const { lost, recoveryAction, repairs, ecc } = gpu;
  return Boolean(
    lost || (recoveryAction ?? 'None') !== 'None' || repairs.pending || repairs.failed || ecc.sinceBoot.uncorrectable,
  );
}

/** One finding for each device, from its gravest event, since one fault logs many. */
function findingOf(events: Classed[], facts: Facts): Finding[] {
  const counts = (each: Classed) => each.fatal && (!each.event.beforeEnrolment || isConfirmed(each.event, facts));
  const gravest = events.find(counts) ?? events.find(({ fatal }) => fatal) ?? events[0];
  if (!gravest) return [];
  const { pciAddress, kind, code } = gravest.event;
  const excused =
    gravest.fatal && !counts(gravest) ? ', before the node joined or was repaired, and nothing confirms it now' : '';
  const finding = kernelCodes.at(counts(gravest) ? 'fail' : 'warn', gravest.code, {
    ...(pciAddress && { part: pciAddress }),
    ...(code !== null && { observed: code }),
    ...(kind === 'xid' &&
      XIDS.get(code ?? 0)?.kind === 'reboot' && { remedy: kernelCodes.table['kernel.gpu-off-bus'].remedy }),
    ...(kind === 'xid' && !gravest.fatal && { remedy: 'Nothing now. Watch for a repeat.' }),
    message: `${pciAddress ?? 'the kernel'} logged ${unique(events.map(({ what }) => what)).join(', ')}${excused}`,
    evidence: events.map(({ event }) => `${event.count} x ${event.line}`),
  });
  return [finding];
}

export function kernelFindings(events: readonly BootEvent[], facts: Facts): Finding[] {
  const fatal = facts.bootLog?.value?.isSaved ? FATAL_IN_A_FILE : FATAL_EVENTS;
  const all = events.flatMap((event) => classify(event, fatal) ?? []);
  // The driver goes on failing after a GPU is lost, in lines that do not name it.
  const isNamed = all.some(
    ({ event, fatal }) => fatal && event.pciAddress && (event.kind === 'fallen-off-bus' || event.code === 79),
  );
  const classed = all.filter(
    ({ event }) => !isNamed || event.pciAddress || !['fallen-off-bus', 'nvlink'].includes(event.kind),
  );
  return groupsOf(classed, ({ event }) => event.pciAddress ?? event.kind).flatMap((own) => findingOf(own, facts));
}
