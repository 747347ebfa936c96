import { isBad } from '../locate/symptom.ts';
import type { Cohort } from '../model/check.ts';
import type { FindingDetails } from '../model/outcome.ts';
import { isSamePart, railPart } from '../model/part.ts';
import type { Reading } from '../model/reading.ts';
import { portRiseOf } from './counters.ts';
import type { Fault } from './readings.ts';

/** How far a benchmark's data goes: within the adapter, over a cable, or from one GPU to another. */
export type Path = 'adapter' | 'cable' | 'gpu';

interface LikelyCause {
  because: string;
  remedy?: string;
}

/** Joins the other layers' evidence into one cause. It is inference, and says so. */
export function withLikelyCause(
  { cohort, node, readings, details }: Pick<Fault, 'cohort' | 'node' | 'readings' | 'details'>,
  path: Path,
): FindingDetails {
  const cause = causeOf(cohort, node, path, readings.filter(isBad), details.rail);
  if (!cause) return details;
  return {
    ...details,
    message: `${details.message}; likely because ${cause.because}`,
    remedy: cause.remedy ?? details.remedy,
  };
}

function causeOf(cohort: Cohort, node: string, path: Path, bad: Reading[], rail?: number): LikelyCause | undefined {
  if (bad.filter(({ measured }) => measured.trouble?.cause === 'refused').length > 1) {
    return {
      because: 'a firewall refuses its connections',
      remedy:
        'Let the other nodes reach its ephemeral TCP ports. If no firewall is in the way, suspect an unstable platform: update the BIOS, and load its defaults.',
    };
  }
  const symbolErrors = path === 'adapter' ? undefined : portRiseOf(cohort, node, rail, 'symbol_error');
  if (symbolErrors?.count) {
    return {
      because: `its cable is bad: the port counted ${symbolErrors.count} symbol errors`,
      remedy: 'Clean or replace the cable and its transceivers.',
    };
  }
  if (bad.at(-1)?.symptom !== 'slow') return undefined;

  const passed = (check: string) =>
    rail !== undefined &&
    cohort.outcomesOf(node, check).some(({ part, result }) => isSamePart(part, railPart(rail)) && result === 'pass');
  if ((path === 'gpu' && passed('rdma.write')) || bad.at(-1)?.shortfall?.value.figure === 'write-gpu') {
    return {
      because: 'of the path to its GPU, since RDMA from host memory is fast',
      remedy: "Check GPUDirect RDMA, ACS on the bridges between the GPU and the adapter, and NCCL's settings.",
    };
  }
  const hint = ['rdma.pcie', 'host.cpu']
    .flatMap((check) => cohort.outcomesOf(node, check))
    .flatMap(({ findings }) => findings)
    .find((finding) => finding.rail === undefined || finding.rail === rail);
  if (hint) return { because: hint.message, remedy: hint.remedy };
  if (path === 'adapter' || !passed('rdma.loopback')) return undefined;
  return {
    because: `of its cable or the switch's port${path === 'gpu' ? ', or the path to its GPU' : ''}, since the adapter is fast in loopback`,
    remedy: `Reseat or replace the cable, then try another port of the switch.${path === 'gpu' ? ' If that does not help, check ACS.' : ''}`,
  };
}
