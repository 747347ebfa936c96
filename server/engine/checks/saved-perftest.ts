import type { PerftestRun } from '../../../shared/facts/perftest.ts';
import { roundTo } from '../../../shared/stats.ts';
import { KiB } from '../../../shared/units.ts';
import { railLimits } from '../benchmarks/nccl-rail/plan.ts';
import { savedCodes, statusFinding } from '../kit/codes.ts';
import { rdmaLimits } from '../kit/perftest.ts';
import { defineCheck } from '../model/check.ts';
import { needsRdma, rdmaHardware } from '../model/hardware.ts';
import { type MaybeFinding, outcome } from '../model/outcome.ts';
import { type Profile, severityOf } from '../model/profile.ts';

/** perftest's default. Smaller messages are bound by the message rate, and not by the link. */
const FULL_RATE_BYTES = 64 * KiB;
const SMALL_BYTES = 64;

export const savedPerftest = defineCheck({
  id: 'saved.perftest',
  summary: "Each perftest run finished, and a write test meets the profile's limits.",
  savedOnly: true,
  needs: ['perftest'],
  dependsOn: [],
  limits: [],
  codes: [savedCodes],
  judge({ facts: { perftest }, profile }) {
    const { runs, status, errors, cpuFrequencyWarning } = perftest;
    const limits = runs.map((run, index) =>
      limitFinding(run, `${run.test ?? 'the test'}${runs.length > 1 ? ` (run ${index + 1})` : ''}`, profile),
    );
    return [
      outcome([
        statusFinding('perftest', status, errors[0]),
        status === 'ok' &&
          runs.some(({ bandwidth, latency }) => bandwidth.length + latency.length === 0) &&
          savedCodes.error('saved.unjudged', {
            message: "this server prints no figures: they are on its client's side",
            remedy: "Ask for the client's output.",
          }),
        ...(status === 'ok' && needsRdma(profile) ? limits : []),
        cpuFrequencyWarning &&
          savedCodes.warn('saved.warning', {
            message: 'perftest saw the CPU frequency change',
            remedy: "If the figure is low, check the governor and the adapter's PCIe width: either can cause it.",
          }),
      ]),
    ];
  },
});

function limitFinding(
  { test, bandwidth, latency, bidirectional }: PerftestRun,
  subject: string,
  profile: Profile,
): MaybeFinding {
  const unjudged = (severity: 'warn' | 'error', why: string) =>
    savedCodes.at(severity, 'saved.unjudged', { message: `${subject} ${why}` });
  // A port that cannot write at the floor for NCCL cannot meet that floor either.
  const share = rdmaLimits.of(profile).write?.minShare ?? railLimits.of(profile).rails.minShare ?? 0;
  const floorGbps = share * (rdmaHardware.of(profile).rateGbps ?? 0);
  const maxLatencyUs = rdmaLimits.of(profile).write?.maxLatencyUs;
  if (test && !/write/i.test(test)) return unjudged('warn', 'is not a write test, which the limits are for');

  if (bandwidth.length > 0 && floorGbps) {
    // With -b, perftest adds both directions up.
    const observed = roundTo(Math.max(...bandwidth.map((row) => row.averageGbps)) / (bidirectional ? 2 : 1), 2);
    const expected = roundTo(floorGbps, 2);
    if (observed >= expected) return null;
    if (bandwidth.every(({ sizeBytes }) => sizeBytes < FULL_RATE_BYTES))
      return unjudged('error', 'has no size of 64 KiB or more');
    const message = `${subject} reaches ${observed} Gb/s, below the floor of ${expected}`;
    return savedCodes.at(severityOf(profile, 'rdma.write.minShare'), 'saved.slow', {
      observed,
      expected,
      unit: 'Gb/s',
      message,
    });
  }

  const [smallest] = [...latency].sort((a, b) => a.sizeBytes - b.sizeBytes);
  const observed = smallest?.typicalUs ?? smallest?.averageUs;
  if (!smallest || !observed || !maxLatencyUs) return unjudged('warn', 'has no limit in the profile');
  if (observed <= maxLatencyUs) return null;
  if (smallest.sizeBytes > SMALL_BYTES) return unjudged('error', `has no size of ${SMALL_BYTES} B or less`);
  const details = {
    observed,
    expected: maxLatencyUs,
    unit: 'us',
    message: `${subject} takes ${observed} us, over the limit of ${maxLatencyUs}`,
  };
  return savedCodes.at(severityOf(profile, 'rdma.write.maxLatencyUs'), 'saved.slow', details);
}
