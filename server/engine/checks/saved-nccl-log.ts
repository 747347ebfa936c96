import { savedCodes } from '../kit/codes.ts';
import { ncclCodes, transportFinding } from '../kit/nccl/findings.ts';
import { requiresGpuDirect, requiresRdma } from '../kit/nccl/limits.ts';
import { defineCheck } from '../model/check.ts';
import { outcome } from '../model/outcome.ts';

export const savedNcclLog = defineCheck({
  id: 'saved.nccl-log',
  summary: "NCCL's log shows the transport that the profile requires.",
  savedOnly: true,
  needs: ['ncclLog'],
  dependsOn: [],
  limits: [],
  codes: [savedCodes, ncclCodes],
  judge({ facts: { ncclLog }, profile, cohort, node }) {
    const { netTransports, networks, stagedHosts, nodes, warnings } = ncclLog;
    const spansNodes = (nodes ?? 1) > 1;
    // On one node, "Using network Socket" carries nothing.
    const onSocket = (netTransports.length > 0 || !spansNodes ? netTransports : networks).includes('Socket');
    // Beside what ended the job, they are noise.
    const [warning, more] = cohort.factsOf(node).jobLog?.value?.errors.length ? [] : warnings;
    const where = stagedHosts.filter(Boolean).join(', ') || 'any host';
    return [
      outcome([
        onSocket && requiresRdma(profile) && transportFinding([]),
        onSocket &&
          !profile.name &&
          ncclCodes.warn('nccl.transport', { message: 'NCCL used its Socket transport between nodes' }),
        !onSocket &&
          stagedHosts.length > 0 &&
          requiresGpuDirect(profile) &&
          ncclCodes.fail('nccl.gpudirect', { message: `no channel on ${where} used GPUDirect RDMA` }),
        !onSocket &&
          spansNodes &&
          netTransports.length === 0 &&
          requiresRdma(profile) &&
          savedCodes.error('saved.unjudged', {
            message: 'the log ends before its first collective, which would show the transport',
          }),
        warning && savedCodes.warn('saved.warning', { message: `NCCL warned "${warning}"${more ? ', and more' : ''}` }),
      ]),
    ];
  },
});
