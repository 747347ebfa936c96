import type { Gpu } from '../../../shared/facts/gpus.ts';
import type { Severity } from '../../../shared/finding.ts';
import { sum } from '../../../shared/stats.ts';
import type { Cohort } from '../model/check.ts';
import { loadCodes } from './codes.ts';
import { type Counted, describeRise, hoursOn, momentsOf, type Rise, riseOf } from './counters.ts';
import { gpuName } from './parts.ts';

/** In an hour, like all of these. Failing memory counts thousands a second; sound memory, now and then one. */
const MANY_CORRECTED_ERRORS = 1000;
const MANY_PCIE_REPLAYS = 1000;
const MANY_NVLINK_ERRORS = 100;
/** DCGM allows 100 a second. */
const MANY_NVLINK_CRC_ERRORS = 360_000;

export function gpuFindings(cohort: Cohort, node: string): Counted[] {
  const hours = hoursOn(cohort, node);
  const last = cohort.memo(momentsOf).get(node)?.at(-1)?.facts.gpus?.value;
  return (cohort.factsOf(node).gpus?.value?.gpus ?? []).flatMap((then) => {
    const rise = (counterOf: (gpu: Gpu) => number | null) =>
      riseOf(cohort, node, ({ gpus }) => {
        const gpu = gpus?.value?.gpus.find(({ uuid }) => uuid === then.uuid);
        return gpu && counterOf(gpu);
      });
    const part = gpuName(then);
    const counted = (severity: Severity, code: 'load.ecc' | 'load.gpu-link', risen: Rise, what: string): Counted => ({
      finding: loadCodes.at(severity, code, {
        part,
        observed: risen.count,
        message: `${part} counted ${describeRise(risen, what)}`,
      }),
      during: risen.during.at(-1),
    });
    const onLink = (risen: Rise, hourly: number, what: string) => {
      const lasting = risen.count > hourly * hours && risen.steps > 1 && risen.during.includes('burn-in');
      return counted(lasting ? 'fail' : 'warn', 'load.gpu-link', risen, what);
    };

    const uncorrectable = rise(({ ecc }) => ecc.sinceBoot.uncorrectable);
    const corrected = rise(({ ecc }) => ecc.sinceBoot.correctable);
    const replays = rise(({ pcie }) => pcie.replays);
    const nvlinkRise = (isCrc: boolean) =>
      riseOf(cohort, node, (facts) => {
        const errors = facts.nvlink?.value?.gpus
          .find((gpu) => gpu.index === then.index)
          ?.links.flatMap((link) => Object.entries(link.errors));
        return errors && sum(errors.map(([name, count]) => (name.includes('crc') === isCrc ? Number(count) : 0)));
      });
    const [crc, nvlink] = [nvlinkRise(true), nvlinkRise(false)];
    const now = last?.gpus.find(({ uuid }) => uuid === then.uuid);
    const lost = last && (!now || (now.lost && !then.lost));
    return [
      lost && { finding: loadCodes.fail('load.gpu-lost', { part, message: `${part} was lost during the run` }) },
      uncorrectable.count > 0
        ? counted('fail', 'load.ecc', uncorrectable, 'uncorrectable memory errors')
        : corrected.count > MANY_CORRECTED_ERRORS * hours &&
          counted('fail', 'load.ecc', corrected, 'corrected memory errors'),
      nvlink.count > 0 && onLink(nvlink, MANY_NVLINK_ERRORS, 'NVLink errors'),
      crc.count > 0 && onLink(crc, MANY_NVLINK_CRC_ERRORS, 'NVLink CRC errors'),
      replays.count > MANY_PCIE_REPLAYS * hours && onLink(replays, MANY_PCIE_REPLAYS, 'PCIe replays'),
    ].flatMap((each) => each || []);
  });
}
