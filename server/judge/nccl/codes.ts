import { defineCodes } from '../check.ts';

export const ncclCodes = defineCodes({
  'nccl.hang': {
    meaning: 'Collectives with this node never finish, while its partners finish with others',
    remedy:
      "Read the attempts' NCCL logs and the kernel log; check ACS, the firewall and the port's MTU, then reboot and retest.",
  },
  'nccl.error': {
    meaning: 'NCCL reports an error whenever this node takes part',
    remedy:
      "Read the first warning in the attempts' NCCL logs. On RoCE check the GID and MTU; for a memory error, the locked-memory limit.",
  },
  'nccl.wrong-data': {
    meaning: 'Collectives with this node return wrong values',
    remedy: 'Keep jobs off the node. Run `dcgmi diag -r 3`, and replace the GPU or adapter at fault.',
  },
  'nccl.transport': {
    meaning: 'NCCL fell back to TCP where the profile requires RDMA',
    remedy: 'Install libibverbs and its providers, check `ibv_devinfo`, and remove NCCL_IB_DISABLE or NCCL_NET=Socket.',
  },
  'nccl.gpudirect': {
    meaning: 'NCCL copied through host memory in place of GPUDirect RDMA',
    remedy:
      'Load nvidia_peermem, or use the open driver with DMA-BUF, and remove any NCCL_NET_GDR_LEVEL that turns it off.',
  },
  'nccl.worker': {
    meaning: 'The GPU worker, or nccl-tests, could not start or did not survive, so nothing was measured',
    remedy: 'Mend the cause that the message names, and run again.',
  },
});
