import { GENERIC_PROFILE, UNKNOWN_BOARD_PROFILE } from '../engine/model/profile.ts';

/** A profile as a user would write it, and the hardware that selects it. */
export interface BuiltIn {
  /** PCI device ids, which identify the GPUs even when their driver is dead. */
  deviceIds?: string[];
  profile: { name: string } & Record<string, unknown>;
  /** In its place where nobody has named it, if it states links that a site need not have. */
  unnamed?: BuiltIn['profile'];
}

type Limit = [value: number | string | boolean, source: string, mark?: 'provisional'];
type Limits = Record<string, Limit>;

/** Builds a profile from limits by dotted path, so that none can be added without its source. */
function profileOf(name: string, description: string, limits: Limits, inferred?: string[]): BuiltIn['profile'] {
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
  return {
    name,
    description,
    ...sections,
    provisional: paths.filter((path) => limits[path]?.[2]),
    sources,
    ...(inferred && { inferred }),
  };
}

const LINKS = ['rdma.ports', 'rdma.rateGbps'];

const ANY_GPU: Limits = {
  'gpus.persistence': [true, 'Without it nvidia-smi can take 30 s (aks-gpu#105), but the node works', 'provisional'],
  'host.kernelLog': [true, 'Some GPU faults show nowhere else'],
};

const PEERS = 'The lowest floor among azurehpc-health-checks, oci-hpc and sichek';
const OCI = 'The figure that oci-hpc checks';
const REPORTED = 'Its 400 GB/s of NVLink, at 50 for each link both ways; no checker publishes a count';
const AS_H100 = "The H100's figure; none is published for this GPU";

const hostCopy = (
  GBps: number,
  source = "The floor of azurehpc-health-checks, which is for Azure's own hosts",
): Limits => ({
  'gpus.minHostCopyGBps': [GBps, source, 'provisional'],
});
const memory = (GBps: number, source = "DCGM's floor"): Limits => ({ 'gpus.minMemoryGBps': [GBps, source] });
const matrix = (TFLOPS: number, source: string): Limits => ({
  'gpus.minMatrixTFLOPS': [TFLOPS, `${source}; no floor is published`, 'provisional'],
});
const nvlinks = (links: Limit, GBps: Limit): Limits => ({ 'nvlink.links': links, 'nvlink.minGBps': GBps });
const allReduce = (...floor: Limit): Limits => ({ 'nccl.node.minBusbwGBps.all_reduce': floor });

const HOPPER = { ...hostCopy(48), ...matrix(550, 'About 80% of what one H100 sustains') };
const A100 = { ...hostCopy(21), ...memory(1173, "DCGM's floor for the A100"), ...nvlinks([12, OCI], [25, OCI]) };
const H100 = { ...HOPPER, ...memory(1905), ...nvlinks([18, OCI], [25, OCI]) };
const H200 = { ...H100, ...memory(1905, "DCGM's floor for the H100") };
const H20 = {
  ...hostCopy(48, AS_H100),
  ...matrix(105, 'About 70% of the 148 that InferSim gives as its peak'),
  ...nvlinks(
    [18, "InferSim's 900 GB/s of NVLink, at 50 for each link both ways", 'provisional'],
    [25, AS_H100, 'provisional'],
  ),
  ...allReduce(440, AS_H100, 'provisional'),
};
const BLACKWELL = nvlinks([18, OCI], [50, OCI]);
const PCIE_4: Limits = { 'nccl.rails.maxGbps': [200, '16 lanes of PCIe 4'] };

const ONE_RAIL = 'Published nccl-tests logs reach 92% of line rate on one healthy 400 Gb/s port, and 96% on 200';

const NVLINK_BOARD: Limits = {
  'gpus.mig': [false, 'NCCL cannot use a GPU in MIG mode'],
  'gpus.ecc': [true, 'The default on these GPUs'],
  'gpus.maxRepairs': [60, 'Well above what healthy GPUs show; NVIDIA goes by the failure flag', 'provisional'],
  ...ANY_GPU,
  'nvlink.allToAll': [true, 'NVLink joins every GPU of the board to every other'],
};

const fabricLimits = (own: Limits): Limits => ({
  'rdma.maxBitErrorRate': [1e-12, "Ethernet's usual objective; vendors differ", 'provisional'],
  'rdma.loopback.minShare': [
    0.8,
    'Published checkers ask 87.5 to 96% of one design of node; PCIe layouts vary',
    'provisional',
  ],
  'nccl.node.size': ['8GiB', 'The size at which the published floors hold'],
  'nccl.rails.minShare': [0.85, ONE_RAIL],
  'nccl.allNodes.size': ['8GiB', 'Large enough to fill eight ports'],
  'nccl.allNodes.minShare': [
    0.75,
    'At 8 GiB, one published log of ten H100 nodes reaches 79%, and one of 46 B200 nodes 73%',
    'provisional',
  ],
  ...own,
});

/** Where the GPUs may reach their ports only through the CPUs. */
const ANY_PATH: Limits = {
  'nccl.gpuDirect': [false, 'NCCL uses GPUDirect only where a GPU and its port share a PCIe switch'],
  'nccl.rails.minShare': [
    0.5,
    "Through the CPUs, a GPU gets only part of a port's rate; no figure is published",
    'provisional',
  ],
};

const boardLimits = (model: string, gpus: number, own: Limits): Limits => ({
  'gpus.count': [gpus, `The board holds ${gpus} GPUs`],
  'gpus.model': [model, 'The name of the product'],
  ...NVLINK_BOARD,
  ...fabricLimits(own),
});

const X16: Limits = { 'gpus.pcieWidth': [16, 'Each GPU of an HGX baseboard has 16 lanes'] };

/** With a rate, it asks for a port of that rate for each GPU wherever it is named. */
function hgx(model: string, deviceIds: string[], own: Limits, rateGbps?: number): BuiltIn {
  const [name, board] = [`${model.toLowerCase()}-sxm`, `8 ${model} SXM GPUs on NVSwitch`];
  const limits = boardLimits(model, 8, { ...X16, ...own });
  const open = profileOf(name, board, { ...limits, ...(rateGbps === 200 && PCIE_4) }, LINKS);
  if (!rateGbps) return { deviceIds, profile: open };
  const profile = profileOf(name, `${board}, with a ${rateGbps} Gb/s fabric port each`, {
    ...limits,
    'rdma.ports': [8, 'The usual build: one fabric port for each GPU'],
    'rdma.rateGbps': [rateGbps, 'The usual adapter for this generation'],
  });
  return { deviceIds, profile, unnamed: open };
}

function hgx4(model: string, deviceIds: string[], own: Limits): BuiltIn {
  const limits = boardLimits(model, 4, { ...X16, ...ANY_PATH, ...own });
  return {
    deviceIds,
    profile: profileOf(
      `${model.toLowerCase()}-sxm-4`,
      `4 ${model} SXM GPUs joined by NVLink, with no NVSwitch`,
      limits,
      LINKS,
    ),
  };
}

function tray(model: string, deviceIds: string[], own: Limits): BuiltIn {
  const limits = boardLimits(model, 4, { ...BLACKWELL, 'nvlink.rack': [true, 'An NVL72 rack joins 18 trays'], ...own });
  return {
    deviceIds,
    profile: profileOf(model.toLowerCase(), `A tray of 4 ${model} GPUs in an NVLink rack`, limits, LINKS),
  };
}

const AT_LEAST_ONE: Limits = { 'gpus.minCount': [1, 'A GPU node has at least one'], ...ANY_GPU };

function cards(model: string, deviceIds: string[], own: Limits): BuiltIn {
  const limits: Limits = { ...AT_LEAST_ONE, 'gpus.model': [model, 'The name of the product'], ...ANY_PATH, ...own };
  const name = model.toLowerCase().replace(' ', '-');
  return { deviceIds, profile: profileOf(name, `Any number of ${model} cards`, limits, ['gpus.minCount', ...LINKS]) };
}

const ANY_NODE = 'Any node with NVIDIA GPUs: they must work, and keep up with the other nodes in the run';
const NO_SWITCH = 'Four of eight H100s reach 365 through NVSwitch (nccl#1455); none is published for this board';

/** Where two have the same device ids, the larger board comes first. */
export const BUILT_IN: BuiltIn[] = [
  hgx('A100', ['20b0', '20b2'], { ...A100, ...allReduce(185, PEERS) }, 200),
  hgx(
    'A800',
    ['20f3', '20bd'],
    {
      ...hostCopy(21),
      ...memory(971),
      ...nvlinks([8, REPORTED, 'provisional'], [25, "The A100's figure", 'provisional']),
      ...allReduce(140, 'Users report about 160; no floor is published', 'provisional'),
    },
    200,
  ),
  hgx('H100', ['2330'], { ...H100, ...allReduce(440, PEERS) }, 400),
  hgx('H200', ['2335'], { ...H200, ...allReduce(431, PEERS) }, 400),
  hgx(
    'H800',
    ['2324'],
    {
      ...HOPPER,
      ...memory(1920),
      ...nvlinks([8, REPORTED, 'provisional'], [25, "The H100's figure", 'provisional']),
      ...allReduce(190, 'One user reports 215 (nccl#1374); no floor is published', 'provisional'),
    },
    400,
  ),
  hgx('H20', ['2329'], { ...H20, ...memory(1507) }),
  hgx('H20-3e', ['232c'], { ...H20, ...memory(1635) }),
  hgx(
    'B200',
    ['2901'],
    {
      ...memory(2558, "DCGM's lowest floor for a B200, that of the subsystem 199b"),
      ...BLACKWELL,
      ...allReduce(760, 'About 90% of the 838 in the ml-engineering book'),
    },
    400,
  ),
  hgx('B300', ['3182'], { ...memory(4623), ...BLACKWELL, ...allReduce(800, OCI) }),
  hgx4('A100', ['20b0', '20b2'], {
    ...A100,
    ...PCIE_4,
    ...allReduce(185, 'The floor of the 8-GPU board', 'provisional'),
  }),
  hgx4('H100', ['2330'], { ...H100, ...allReduce(280, NO_SWITCH, 'provisional') }),
  hgx4('H200', ['2335'], { ...H200, ...allReduce(280, NO_SWITCH, 'provisional') }),
  tray('GB200', ['2941'], {
    ...hostCopy(180, "About 90% of the 201 in Azure's AI benchmarking guide"),
    ...memory(2602),
    ...allReduce(610, "About 90% of the 680 in Azure's AI benchmarking guide"),
    'nccl.rack.size': ['8GiB', 'The size of the published figure'],
    'nccl.rack.minBusbwGBps.all_reduce': [750, "About 90% of the 835 that CoreWeave's nccl-tests gives for one rack"],
  }),
  tray('GB300', ['31c2'], {
    ...hostCopy(180, "The GB200's figure"),
    ...memory(4522),
    ...allReduce(610, "The GB200's figure", 'provisional'),
    'nccl.rack.size': ['16GiB', 'The size of the published figure'],
    'nccl.rack.minBusbwGBps.all_reduce': [800, "Azure's baselines expect 937 of a rack, and warn below 800"],
  }),
  cards('L40S', ['26b9'], {
    ...hostCopy(21, "The A100's figure, on the same PCIe 4"),
    ...memory(525),
    ...matrix(180, 'Half of its peak of 362'),
    ...PCIE_4,
  }),
  cards('H100 PCIe', ['2331'], { ...hostCopy(48), ...memory(1230), ...matrix(375, 'Half of its peak of 756') }),
  cards('H100 NVL', ['2321'], { ...hostCopy(48), ...memory(2043), ...matrix(415, 'Half of its peak of 835') }),
  {
    profile: profileOf(GENERIC_PROFILE, ANY_NODE, AT_LEAST_ONE),
    unnamed: profileOf(GENERIC_PROFILE, ANY_NODE, { ...AT_LEAST_ONE, ...ANY_PATH }, LINKS),
  },
  {
    profile: profileOf(
      UNKNOWN_BOARD_PROFILE,
      'Any board with NVSwitches: its GPUs must work, reach each other, and keep up with the other nodes in the run',
      { ...AT_LEAST_ONE, ...NVLINK_BOARD, ...fabricLimits({ 'nccl.rails.minShare': [0.85, ONE_RAIL, 'provisional'] }) },
      LINKS,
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
