import { defineCheck, outcome } from '../check.ts';
import { ncclCodes } from '../nccl/codes.ts';
import { requiresGpuDirect, requiresRdma } from '../nccl/limits.ts';
import { transportFinding } from '../nccl/transport.ts';
import { savedCodes } from '../saved-codes.ts';

export const savedNcclLog = defineCheck({
  id: 'saved.nccl-log',
  summary: "NCCL's log shows the transport that the profile requires.",
  savedOnly: true,
  needs: ['ncclLog'],
  dependsOn: [],
  limits: [],
  codes: [savedCodes, ncclCodes],
  judge({ facts: { ncclLog }, profile }) {
    const { netTransports, gdrdma, warnings } = ncclLog;
    const onSocket = netTransports.includes('Socket');
    const staged = netTransports.length > 0 && !onSocket && !gdrdma;
    const more = warnings.length > 1 ? ', and more' : '';
    return [
      outcome([
        onSocket && requiresRdma(profile) && transportFinding([]),
        onSocket &&
          !profile.name &&
          ncclCodes.warn('nccl.transport', { message: 'NCCL used its Socket transport between nodes' }),
        staged &&
          requiresGpuDirect(profile) &&
          ncclCodes.fail('nccl.gpudirect', { message: 'no channel used GPUDirect RDMA' }),
        warnings[0] && savedCodes.warn('saved.warning', { message: `NCCL warned "${warnings[0]}"${more}` }),
      ]),
    ];
  },
});
