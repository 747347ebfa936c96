import type { SwitchPort } from '../../../shared/facts/fabric.ts';
import type { Gpu } from '../../../shared/facts/gpus.ts';
import type { PciDevice } from '../../../shared/facts/pci.ts';
import type { RdmaPort } from '../../../shared/facts/rdma.ts';
import type { Finding } from '../../../shared/finding.ts';
import type { Cohort } from '../model/check.ts';
import type { Way } from '../model/layout.ts';
import { type CheckOutcome, type MaybeFinding, outcome, skip } from '../model/outcome.ts';
import { gpuPart, isSamePart, type Part, railPart } from '../model/part.ts';
import { layoutOf, railsOn } from './layout.ts';

// Judging part by part. A part that is missing or down is another check's finding, and is skipped.

/** Enough to find the GPU, and to ask for another. */
export function gpuName({ index, pciAddress, serial }: Gpu): string {
  const details = [pciAddress, serial && `serial ${serial}`].filter(Boolean).join(', ');
  return `GPU ${index}${details ? ` (${details})` : ''}`;
}

export function eachGpu(gpus: readonly Gpu[], judge: (gpu: Gpu, part: string) => MaybeFinding[]): CheckOutcome[] {
  return gpus.map((gpu) =>
    gpu.lost ? skip('it is lost', gpuPart(gpu.index)) : outcome(judge(gpu, gpuName(gpu)), gpuPart(gpu.index)),
  );
}

export interface ActivePort {
  port: RdmaPort;
  ways: Way[];
  /** Spread into a finding. */
  place: { part: string; rail: number };
}

/** The judge returns its findings, or the reason why it does not apply. */
export function eachActivePort(
  cohort: Cohort,
  node: string,
  judge: (active: ActivePort) => MaybeFinding[] | string,
): CheckOutcome[] {
  const rails = railsOn(cohort, node);
  if (rails.length === 0) return [skip('the profile has no fabric ports')];
  return rails.map(({ rail, port, ways }) => {
    const judged =
      port?.state === 'ACTIVE' ? judge({ port, ways, place: { part: port.name, rail } }) : 'the port is not active';
    return typeof judged === 'string' ? skip(judged, railPart(rail)) : outcome(judged, railPart(rail));
  });
}

export const fabricPortsOf = (cohort: Cohort, node: string): RdmaPort[] =>
  railsOn(cohort, node).flatMap(({ port }) => port ?? []);

export const pciDeviceAt = (cohort: Cohort, node: string, address: string | null): PciDevice | undefined =>
  cohort.factsOf(node).pci?.value?.devices.find((device) => device.address === address);

/** Adds what is needed to ask for another part, and to find it: its serial, and where its cable ends. */
export function withPartDetails(cohort: Cohort, node: string, finding: Finding): Finding {
  const { gpus, rdma } = cohort.factsOf(node);
  const gpu = gpus?.value?.gpus.find((each) => [gpuName(each), each.pciAddress].includes(finding.part ?? ''));
  const port = rdma?.value?.ports.find(({ name, bond }) =>
    [name, ...(bond?.members.map((each) => each.name) ?? [])].includes(finding.part ?? ''),
  );
  // The two GPUs of a GB200 board share one serial.
  const isShared = gpus?.value?.gpus.some((other) => other !== gpu && other.serial === gpu?.serial);
  const serial = gpu ? (!isShared && gpu.serial) || gpu.uuid : port?.guid;
  const { leaf, switchPort } = (finding.rail !== undefined && layoutOf(cohort, node).farEnds[finding.rail]) || {};
  const asked = cohort
    .closingProbeOf(node)
    ?.results[0]?.facts.switchPorts?.value?.ports.find((end) => end.port === port?.name);
  const farEnd = asked ? `port ${asked.switchPort} of ${asked.switch}` : switchPort && `port ${switchPort} of ${leaf}`;
  return {
    ...finding,
    ...(serial && { serial }),
    ...(asked && { evidence: [...finding.evidence, `perfquery at its far end, ${farEnd}: ${describeCounts(asked)}`] }),
    ...(farEnd && { farEnd, remedy: `${finding.remedy} Its cable ends at ${farEnd}.` }),
  };
}

function describeCounts({ counters }: SwitchPort): string {
  const counts = Object.entries(counters).flatMap(([name, count]) => (Number(count) > 0 ? `${name} ${count}` : []));
  return `${counts.join(', ') || 'no errors, discards or waits'} since its counters were cleared`;
}

export const hasFailed = (cohort: Cohort, node: string, check: string, part: Part): boolean =>
  cohort.outcomesOf(node, check).some((each) => each.result === 'fail' && isSamePart(each.part, part));
