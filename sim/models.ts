// The machines that a scenario can have. Their figures are typical published ones, and none is measured here.

export interface GpuModel {
  name: string;
  deviceId: string;
  memoryGiB: number;
  pcieGeneration: number;
  nvlinks: number;
  nvlinkGBps: number;
  /** Bus bandwidths of an all-reduce: over the node's own GPUs, and the most that it passes on to other nodes. */
  nodeGBps: number;
  ringGBps: number;
  nvls: boolean;
  hostCopyGBps: number;
  memoryGBps: number;
  TFLOPS: number;
}

const H100: GpuModel = {
  name: 'H100 80GB HBM3',
  deviceId: '2330',
  memoryGiB: 80,
  pcieGeneration: 5,
  nvlinks: 18,
  nvlinkGBps: 26.562,
  nodeGBps: 478,
  ringGBps: 366,
  nvls: true,
  hostCopyGBps: 54,
  memoryGBps: 3000,
  TFLOPS: 680,
};
const H800 = { ...H100, name: 'H800', deviceId: '2324', nvlinks: 8, nodeGBps: 215, ringGBps: 180 };
const H20 = { ...H100, name: 'H20', deviceId: '2329', memoryGiB: 96, memoryGBps: 3500, TFLOPS: 135 };
const B200 = {
  ...H100,
  name: 'B200',
  deviceId: '2901',
  memoryGiB: 180,
  nvlinkGBps: 53.125,
  nodeGBps: 838,
  ringGBps: 682,
  memoryGBps: 6500,
  TFLOPS: 1500,
};
const B300 = { ...B200, name: 'B300 SXM6 AC', deviceId: '3182', memoryGiB: 268, pcieGeneration: 6 };
const GB200 = {
  ...B200,
  name: 'GB200',
  deviceId: '2941',
  memoryGiB: 186,
  nodeGBps: 680,
  hostCopyGBps: 201,
  TFLOPS: 1700,
};
const L40S = {
  name: 'L40S',
  deviceId: '26b9',
  memoryGiB: 45,
  pcieGeneration: 4,
  nvlinks: 0,
  nvlinkGBps: 0,
  nodeGBps: 14,
  ringGBps: 14,
  nvls: false,
  hostCopyGBps: 25,
  memoryGBps: 650,
  TFLOPS: 220,
};

export interface MachineModel {
  gpu: GpuModel;
  gpus: number;
  /** What joins them: NVSwitches on the PCI bus, ones that do not show there, a rack's, or nothing. */
  switches: 'on-bus' | 'hidden' | 'rack' | 'none';
  /** How many GPUs share a PCIe switch, with their ports. With 0, all hang from the CPUs. */
  gpusPerSwitch: number;
  rails: number;
  railGbps: number;
  /** Unless the scenario says. */
  link: 'infiniband' | 'roce' | 'efa';
  bondMembers?: number;
  virtualFunctions?: number;
  /** The rate of each port that is not the fabric's. */
  otherPortsGbps: number[];
}

const HGX = {
  gpus: 8,
  switches: 'on-bus',
  gpusPerSwitch: 2,
  rails: 8,
  railGbps: 400,
  link: 'infiniband',
  otherPortsGbps: [400, 400],
} satisfies Omit<MachineModel, 'gpu'>;
const BLACKWELL_HGX = { ...HGX, switches: 'hidden', gpusPerSwitch: 1 } as const;

export const MACHINES = {
  h800: { ...HGX, gpu: H800 },
  'h100-no-nvls': { ...HGX, gpu: { ...H100, nvls: false, nodeGBps: H100.ringGBps } },
  'h100-sriov': { ...HGX, gpu: H100, virtualFunctions: 2 },
  'h100-16-ports': {
    ...HGX,
    gpu: H100,
    gpusPerSwitch: 1,
    rails: 16,
    railGbps: 200,
    link: 'roce',
    otherPortsGbps: [100, 100],
  },
  'h100-4-gpus': {
    ...HGX,
    gpu: { ...H100, nvls: false, nodeGBps: 330, ringGBps: 330 },
    gpus: 4,
    switches: 'none',
    gpusPerSwitch: 1,
    rails: 4,
    otherPortsGbps: [100],
  },
  'h800-4-ports': { ...HGX, gpu: H800, rails: 4, otherPortsGbps: [400] },
  'h100-efa': { ...HGX, gpu: H100, gpusPerSwitch: 1, rails: 32, railGbps: 100, link: 'efa', otherPortsGbps: [] },
  'h20-bonded': { ...HGX, gpu: H20, rails: 4, link: 'roce', bondMembers: 2, otherPortsGbps: [200, 200] },
  l40s: {
    ...HGX,
    gpu: L40S,
    switches: 'none',
    gpusPerSwitch: 0,
    rails: 2,
    railGbps: 200,
    link: 'roce',
    otherPortsGbps: [],
  },
  // Its four slow ports are those through which the host manages the NVSwitches.
  b200: { ...BLACKWELL_HGX, gpu: B200, otherPortsGbps: [100, 100, 100, 100] },
  b300: { ...BLACKWELL_HGX, gpu: B300, rails: 16, link: 'roce', otherPortsGbps: [200, 200] },
  gb200: { ...HGX, gpu: GB200, gpus: 4, switches: 'rack', gpusPerSwitch: 0, rails: 4, otherPortsGbps: [200, 200] },
} satisfies Record<string, MachineModel>;

export type MachineName = keyof typeof MACHINES;
export const MACHINE_NAMES = Object.keys(MACHINES) as MachineName[];

export const MAX_RAILS = 32;
export const TRAYS_A_RACK = 18;
/** An all-reduce over NVLink between the trays of a rack. */
export const RACK_GBps = 835;

export const hasFabricManager = ({ switches }: MachineModel): boolean => switches === 'on-bus' || switches === 'hidden';
