import { GENERIC_PROFILE } from '../engine/model/profile.ts';

/** A profile as a user would write it, and the hardware that selects it. */
export interface BuiltIn {
  /** PCI device ids, which identify the GPUs even when their driver is dead. */
  deviceIds?: string[];
  profile: { name: string } & Record<string, unknown>;
}

type Limit = [value: number | string | boolean, source: string, mark?: 'provisional'];

/** Builds a profile from limits by dotted path, so that none can be added without its source. */
function profileOf(name: string, description: string, limits: Record<string, Limit>): BuiltIn['profile'] {
  const sections: Record<string, unknown> = {};
  for (const [path, [value]] of Object.entries(limits)) {
    const keys = path.split('.');
    const parent = keys.slice(0, -1).reduce((mapping, key) => {
      mapping[key] ??= {};
      return mapping[key] as Record<string, unknown>;
    }, sections);
    parent[keys.at(-1) ?? ''] = value;
  }
  const paths = Object.keys(limits);
  const sources = Object.fromEntries(paths.map((path) => [path, limits[path]?.[1]]));
  return { name, description, ...sections, provisional: paths.filter((path) => limits[path]?.[2]), sources };
}

const ANY_GPU: Record<string, Limit> = {
  'gpus.persistence': [true, 'Without it nvidia-smi can take 30 s (aks-gpu#105), but the node works', 'provisional'],
  'host.kernelLog': [true, 'Some GPU faults show nowhere else'],
};

const PEERS = 'The lowest floor among azurehpc-health-checks, oci-hpc and sichek';
const OCI = 'The figure that oci-hpc checks';
const REPORTED = 'Its 400 GB/s of NVLink, at 50 for each link both ways; no checker publishes a count';

const hostCopy = (GBps: number): Record<string, Limit> => ({
  'gpus.minHostCopyGBps': [GBps, "The floor of azurehpc-health-checks, which is for Azure's own hosts", 'provisional'],
});
const memory = (GBps: number, source = "DCGM's floor"): Record<string, Limit> => ({
  'gpus.minMemoryGBps': [GBps, source],
});
const AMPERE = { ...hostCopy(21), ...memory(1173, "DCGM's floor for the A100") };
const HOPPER: Record<string, Limit> = {
  ...hostCopy(48),
  'gpus.minMatrixTFLOPS': [550, 'About 80% of what one H100 sustains; no floor is published', 'provisional'],
};

interface SxmNode {
  deviceIds: string[];
  rateGbps: number;
  links: Limit;
  linkGBps: Limit;
  allReduceGBps: Limit;
  gpu: Record<string, Limit>;
}

function sxm(model: string, { deviceIds, rateGbps, links, linkGBps, allReduceGBps, gpu }: SxmNode): BuiltIn {
  const description = `8 ${model} SXM GPUs on NVSwitch, with a ${rateGbps} Gb/s fabric port each`;
  const profile = profileOf(`${model.toLowerCase()}-sxm`, description, {
    'gpus.count': [8, 'An HGX baseboard holds 8 GPUs'],
    'gpus.model': [model, 'The name of the product'],
    'gpus.pcieWidth': [16, 'Each GPU of an HGX baseboard has 16 lanes'],
    'gpus.mig': [false, 'NCCL cannot use a GPU in MIG mode'],
    'gpus.ecc': [true, 'The default on these GPUs'],
    'gpus.maxRepairs': [60, 'Well above what healthy GPUs show; NVIDIA goes by the failure flag', 'provisional'],
    ...ANY_GPU,
    ...gpu,
    'nvlink.links': links,
    'nvlink.minGBps': linkGBps,
    'nvlink.allToAll': [true, 'NVSwitch joins every GPU to every other'],
    'rdma.ports': [8, 'The usual build: one fabric port for each GPU'],
    'rdma.rateGbps': [rateGbps, 'The usual adapter for this generation'],
    'rdma.maxBitErrorRate': [1e-12, "Ethernet's usual objective; vendors differ", 'provisional'],
    'rdma.loopback.minShare': [
      0.8,
      'Published checkers ask 87.5 to 96% of one design of node; PCIe layouts vary',
      'provisional',
    ],
    'nccl.node.size': ['8GiB', 'The size at which the published floors hold'],
    'nccl.node.minBusbwGBps.all_reduce': allReduceGBps,
    'nccl.rails.minShare': [
      0.85,
      'Published nccl-tests logs reach 92% of line rate on one healthy 400 Gb/s port, and 96% on 200',
    ],
    'nccl.allNodes.size': ['8GiB', 'Large enough to fill eight ports'],
    'nccl.allNodes.minShare': [
      0.75,
      'One published log of ten H100 nodes reaches 91%; larger fleets and other fabrics vary',
      'provisional',
    ],
  });
  return { deviceIds, profile };
}

export const BUILT_IN: BuiltIn[] = [
  sxm('A100', {
    gpu: AMPERE,
    deviceIds: ['20b0', '20b2'],
    rateGbps: 200,
    links: [12, OCI],
    linkGBps: [25, OCI],
    allReduceGBps: [185, PEERS],
  }),
  sxm('A800', {
    gpu: AMPERE,
    deviceIds: ['20f3', '20bd'],
    rateGbps: 200,
    links: [8, REPORTED, 'provisional'],
    linkGBps: [25, "The A100's figure", 'provisional'],
    allReduceGBps: [140, 'Users report about 160; no floor is published', 'provisional'],
  }),
  sxm('H100', {
    gpu: { ...HOPPER, ...memory(1905) },
    deviceIds: ['2330'],
    rateGbps: 400,
    links: [18, OCI],
    linkGBps: [25, OCI],
    allReduceGBps: [440, PEERS],
  }),
  sxm('H200', {
    gpu: { ...HOPPER, ...memory(1905, "DCGM's floor for the H100") },
    deviceIds: ['2335'],
    rateGbps: 400,
    links: [18, OCI],
    linkGBps: [25, OCI],
    allReduceGBps: [431, PEERS],
  }),
  sxm('H800', {
    gpu: { ...HOPPER, ...memory(1920) },
    deviceIds: ['2324'],
    rateGbps: 400,
    links: [8, REPORTED, 'provisional'],
    linkGBps: [25, "The H100's figure", 'provisional'],
    allReduceGBps: [190, 'One user reports 215 (nccl#1374); no floor is published', 'provisional'],
  }),
  sxm('B200', {
    gpu: memory(4072),
    deviceIds: ['2901'],
    rateGbps: 400,
    links: [18, OCI],
    linkGBps: [50, OCI],
    allReduceGBps: [440, PEERS],
  }),
  {
    profile: profileOf(
      GENERIC_PROFILE,
      'Any node with NVIDIA GPUs: they must work, and keep up with the other nodes in the run',
      {
        'gpus.minCount': [1, 'A GPU node has at least one'],
        ...ANY_GPU,
      },
    ),
  },
  {
    profile: profileOf('lab-100g', 'Two nodes back to back on one 100 Gb/s port each, with or without GPUs', {
      'rdma.ports': [1, 'One cable'],
      'rdma.rateGbps': [100, 'EDR InfiniBand, or 100 Gb/s Ethernet'],
      'rdma.loopback.minShare': [
        0.6,
        'Well below the line rate, and above what a x4 slot or a power-saving governor gives',
      ],
      'rdma.write.minShare': [0.9228, '11,000 MiB/s, within the 87.5 to 96% of line rate that published checkers ask'],
    }),
  },
];
