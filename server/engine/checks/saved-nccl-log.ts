import { savedCodes } from '../kit/codes.ts';
import { ncclCodes, transportFinding } from '../kit/nccl/findings.ts';
import { requiresGpuDirect, requiresRdma } from '../kit/nccl/limits.ts';
import { defineCheck } from '../model/check.ts';
import { outcome } from '../model/outcome.ts';

const LOST_PEER =
  /Got completion|Got CQE with error|Connection closed by remote peer|Connection reset by peer|No route to host/;

export const savedNcclLog = defineCheck({
  id: 'saved.nccl-log',
  summary: "NCCL's log shows the transport that the profile requires.",
  savedOnly: true,
  needs: ['ncclLog'],
  dependsOn: [],
  limits: [],
  codes: [savedCodes, ncclCodes],
  judge({ facts: { ncclLog }, profile }) {
    const { netTransports, networks, stagedHosts, nodes, warnings } = ncclLog;
    const spansNodes = (nodes ?? 1) > 1;
    // On one node, "Using network Socket" carries nothing.
    const onSocket = (netTransports.length > 0 || !spansNodes ? netTransports : networks).includes('Socket');
    const lostPeer = warnings.find((warning) => LOST_PEER.test(warning));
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
        lostPeer
          ? savedCodes.fail('saved.failed', { message: `NCCL lost a peer: ${lostPeer}` })
          : warnings[0] &&
            savedCodes.warn('saved.warning', {
              message: `NCCL warned "${warnings[0]}"${warnings.length > 1 ? ', and more' : ''}`,
            }),
      ]),
    ];
  },
});
