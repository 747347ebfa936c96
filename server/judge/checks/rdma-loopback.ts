import { namedPart } from '../../engine/model/part.ts';
import { needsRdma } from '../../profiles/hardware.ts';
import { rdmaLimits } from '../../profiles/link-limits.ts';
import { isProvisional, type Profile } from '../../profiles/profile.ts';
import { benchCodes } from '../bench/codes.ts';
import { withLikelyCause } from '../bench/diagnosis.ts';
import { portSites } from '../bench/lane.ts';
import { soloOutcome, soloReadings } from '../bench/solo-outcome.ts';
import { defineCheck, defineCodes, outcome, skip, unmeasured } from '../check.ts';
import { hasPerftest, loopbackAnalysisOf } from '../link/loopback-analysis.ts';
import { linkCodes } from '../link/measurement.ts';
import { RAIL_KEYS } from '../rails.ts';

const codes = defineCodes({
  'rdma.gpu-memory': {
    meaning: 'perftest could not write from GPU memory. It only warns, since what NCCL does is judged by itself',
    remedy: "Check nvidia_peermem or DMA-BUF, the GPUs' compute mode, and that perftest was built for this CUDA.",
  },
  'rdma.loopback': {
    meaning: 'A port is slow, or fails, when it writes to itself, which involves no cable and no other node',
    remedy:
      "Check the adapter's PCIe link, its firmware and the CPU governor. If those are as on the others, have it replaced.",
  },
});

/** Without a firm limit, NCCL or perftest between nodes still measures every port. */
function isDemanded(profile: Profile): boolean {
  const stated = Object.keys(rdmaLimits.of(profile).loopback ?? {});
  return stated.some((key) => !isProvisional(profile, `rdma.loopback.${key}`));
}

export const rdmaLoopback = defineCheck({
  id: 'rdma.loopback',
  summary:
    'Each fabric port writes to itself fast enough. Unless the profile has a firm limit on it, only where perftest is installed.',
  scope: 'node',
  needs: [],
  dependsOn: ['gpu.idle', 'host.memlock'],
  limits: [rdmaLimits],
  codes: [codes, linkCodes, benchCodes],
  requiredBy: needsRdma,
  setUpBy: () => RAIL_KEYS,
  chart: { title: 'Each port', readings: (cohort) => soloReadings(cohort.memo(loopbackAnalysisOf).conclusions) },

  judge({ node, profile, cohort }) {
    if (!hasPerftest(cohort, node)) {
      const message = 'perftest is not installed';
      return [isDemanded(profile) ? outcome([linkCodes.error('peer.failed', { message })]) : skip(message)];
    }
    const { conclusions, dropped, someoneWorks, gpuErrors } = cohort.memo(loopbackAnalysisOf);
    const { id, gpuError } = gpuErrors.get(node) ?? {};
    const warning =
      gpuError &&
      codes.warn('rdma.gpu-memory', { message: `from GPU memory, ${gpuError}`, evidence: [`attempt ${id}`] });
    const outcomes = portSites(cohort).map((site, rail) => {
      const obstacle = site.obstacleOf(node);
      if (obstacle) return unmeasured(obstacle, site.part);
      const port = site.portOf(node);
      return soloOutcome(conclusions.get(node)?.get(rail), dropped.get(node), {
        part: site.part,
        subject: `${port} on rail ${rail}`,
        place: { part: port, rail },
        // Where no port can even run it, the cause is more likely the tool than every adapter.
        findingFor: (_symptom, severity, details, readings) =>
          codes.at(
            someoneWorks ? severity : 'error',
            'rdma.loopback',
            withLikelyCause(cohort, node, 'loopback', readings, details),
          ),
      });
    });
    return warning ? [...outcomes, outcome([warning], namedPart('GPU memory'))] : outcomes;
  },
});
