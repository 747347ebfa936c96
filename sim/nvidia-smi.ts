import { range } from '../shared/collections.ts';
import { cpuListOf, type Machine, type PciPlace, type SimGpu } from './machine.ts';

export const DRIVER = '570.172.08';

interface Elements {
  [name: string]: string | number | Elements;
}

function xml(elements: Elements, depth: number): string {
  const indent = '\t'.repeat(depth);
  return Object.entries(elements)
    .map(
      ([name, value]) =>
        `${indent}<${name}>${typeof value === 'object' ? `\n${xml(value, depth + 1)}${indent}` : value}</${name}>\n`,
    )
    .join('');
}

const busId = (gpu: SimGpu) => `0000${gpu.address.toUpperCase()}`;

function fabricElements({ model, rack }: Machine): Elements {
  if (model.switches === 'none') return { state: 'N/A', status: 'N/A', cliqueId: 'N/A', clusterUuid: 'N/A' };
  const cluster = String(rack ? rack.index + 1 : 0).padStart(12, '0');
  return {
    state: 'Completed',
    status: 'Success',
    cliqueId: rack ? 32766 : 0,
    clusterUuid: `00000000-0000-0000-0000-${cluster}`,
  };
}

function gpuElements(machine: Machine, gpu: SimGpu): Elements {
  const { name, deviceId, memoryGiB, pcieGeneration } = machine.model.gpu;
  const noErrors = { sram_correctable: 0, sram_uncorrectable_parity: 0, dram_correctable: 0, dram_uncorrectable: 0 };
  return {
    product_name: `NVIDIA ${name}`,
    persistence_mode: 'Enabled',
    mig_mode: { current_mig: 'Disabled' },
    serial: gpu.serial,
    uuid: gpu.uuid,
    vbios_version: '96.00.74.00.0B',
    gpu_virtualization_mode: { virtualization_mode: 'None' },
    gpu_recovery_action: 'None',
    pci: {
      pci_device_id: `${deviceId.toUpperCase()}10DE`,
      pci_bus_id: busId(gpu),
      pci_gpu_link_info: {
        pcie_gen: { max_link_gen: pcieGeneration, current_link_gen: pcieGeneration },
        link_widths: { max_link_width: '16x', current_link_width: '16x' },
      },
      replay_counter: 0,
    },
    clocks_event_reasons: { clocks_event_reason_gpu_idle: 'Active', clocks_event_reason_hw_slowdown: 'Not Active' },
    fb_memory_usage: { total: `${memoryGiB * 1024 - 361} MiB` },
    ecc_mode: { current_ecc: 'Enabled' },
    ecc_errors: { volatile: noErrors, aggregate: { ...noErrors, sram_threshold_exceeded: 'No' } },
    remapped_rows: { remapped_row_unc: 0, remapped_row_pending: 'No', remapped_row_failure: 'No' },
    temperature: { gpu_temp: '34 C', memory_temp: '41 C' },
    gpu_power_readings: {
      average_power_draw: '72.00 W',
      current_power_limit: '700.00 W',
      default_power_limit: '700.00 W',
    },
    ...(machine.rack && { platformInfo: { tray_index: machine.rack.tray } }),
    fabric: fabricElements(machine),
    processes: {},
  };
}

/** `nvidia-smi -q -x`. */
export function nvidiaSmiXml(machine: Machine): string {
  const { gpus } = machine;
  const head = xml({ driver_version: DRIVER, cuda_version: '12.8', attached_gpus: gpus.length }, 1);
  const body = gpus.map((gpu) => `\t<gpu id="${busId(gpu)}">\n${xml(gpuElements(machine, gpu), 2)}\t</gpu>\n`).join('');
  return `<?xml version="1.0" ?>\n<!-- simulated -->\n<nvidia_smi_log>\n${head}${body}</nvidia_smi_log>\n`;
}

/** `nvidia-smi nvlink`, with these lines for each link. */
export function nvidiaSmiNvlink({ model, gpus }: Machine, lines: string[]): string {
  if (model.gpu.nvlinks === 0) return '';
  const links = range(model.gpu.nvlinks).flatMap((link) => lines.map((line) => `\t Link ${link}: ${line}\n`));
  return gpus
    .map(({ uuid }, index) => `GPU ${index}: NVIDIA ${model.gpu.name} (UUID: ${uuid})\n${links.join('')}`)
    .join('');
}

/** `nvidia-smi topo -m`. */
export function nvidiaSmiTopo({ model, gpus, ports }: Machine): string {
  const pciLink = (a: PciPlace, b: PciPlace) =>
    a.path[0] === b.path[0] ? 'PIX' : a.numaNode === b.numaNode ? 'NODE' : 'SYS';
  const lanes = model.gpu.nvlinks / (model.switches === 'none' ? model.gpus - 1 : 1);
  const head = [
    '',
    ...gpus.map((_, i) => `GPU${i}`),
    ...ports.map((_, i) => `NIC${i}`),
    'CPU Affinity',
    'NUMA Affinity',
  ];
  const rows = gpus.map((gpu, i) => [
    `GPU${i}`,
    ...gpus.map((other) => (other === gpu ? ' X ' : lanes > 0 ? `NV${lanes}` : pciLink(gpu, other))),
    ...ports.map((port) => pciLink(gpu, port)),
    cpuListOf(gpu),
    gpu.numaNode,
  ]);
  const legend = ports.map(({ device }, i) => `  NIC${i}: ${device}\n`).join('');
  return `${[head, ...rows].map((cells) => cells.join('\t')).join('\n')}\n\nLegend:\n\n  X    = Self\n\nNIC Legend:\n\n${legend}`;
}
