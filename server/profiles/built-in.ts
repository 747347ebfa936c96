/** A profile as a user would write it, and the hardware that selects it. */
export interface BuiltIn {
  /** PCI device ids, which identify the GPUs even when their driver is dead. */
  deviceIds?: string[];
  profile: { name: string } & Record<string, unknown>;
}

export const GENERIC_PROFILE = 'pcie-gpu';

interface SxmNode {
  model: string;
  deviceIds: string[];
  rateGbps: number;
  allReduce: { GBps: number; source: string; provisional?: boolean };
}

function sxm({ model, deviceIds, rateGbps, allReduce }: SxmNode): BuiltIn {
  const allReducePath = 'nccl.node.minBusbwGBps.all_reduce';
  return {
    deviceIds,
    profile: {
      name: `${model.toLowerCase()}-sxm`,
      description: `8 ${model} SXM GPUs on NVSwitch, with a ${rateGbps} Gb/s fabric port each`,
      gpus: { count: 8, model },
      rdma: { ports: 8, rateGbps },
      nccl: {
        node: { size: '8GiB', minBusbwGBps: { all_reduce: allReduce.GBps } },
        rails: { minShare: 0.85 },
        allNodes: { size: '8GiB', minShare: 0.75 },
      },
      provisional: ['nccl.allNodes.minShare', ...(allReduce.provisional ? [allReducePath] : [])],
      sources: {
        'gpus.count': 'An HGX baseboard holds 8 GPUs',
        'rdma.ports': 'The usual build: one fabric port for each GPU',
        'rdma.rateGbps': 'The usual adapter for this generation',
        [allReducePath]: allReduce.source,
        'nccl.rails.minShare':
          'Published nccl-tests logs reach 92% of line rate on one healthy 400 Gb/s port, and 96% on 200',
        'nccl.allNodes.minShare':
          'One published log of ten H100 nodes reaches 91%; larger fleets and other fabrics vary',
      },
    },
  };
}

const PEERS = 'The lowest floor among azurehpc-health-checks, oci-hpc and sichek';

export const BUILT_IN: BuiltIn[] = [
  sxm({ model: 'A100', deviceIds: ['20b0', '20b2'], rateGbps: 200, allReduce: { GBps: 185, source: PEERS } }),
  sxm({
    model: 'A800',
    deviceIds: ['20f3', '20bd'],
    rateGbps: 200,
    allReduce: { GBps: 140, source: 'Users report about 160; no floor is published', provisional: true },
  }),
  sxm({ model: 'H100', deviceIds: ['2330'], rateGbps: 400, allReduce: { GBps: 440, source: PEERS } }),
  sxm({ model: 'H200', deviceIds: ['2335'], rateGbps: 400, allReduce: { GBps: 431, source: PEERS } }),
  sxm({
    model: 'H800',
    deviceIds: ['2324'],
    rateGbps: 400,
    allReduce: { GBps: 190, source: 'One user reports 215 (nccl#1374); no floor is published', provisional: true },
  }),
  sxm({ model: 'B200', deviceIds: ['2901'], rateGbps: 400, allReduce: { GBps: 440, source: PEERS } }),
  {
    profile: {
      name: GENERIC_PROFILE,
      description: 'Any node with NVIDIA GPUs: they must work, and keep up with the other nodes in the run',
      gpus: { minCount: 1 },
      sources: { 'gpus.minCount': 'A GPU node has at least one' },
    },
  },
];
