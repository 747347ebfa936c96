import type { Gpus } from '../facts/gpus.ts';
import { gpusIn } from './nvidia-smi-xml.ts';
import { linesOf } from './scan.ts';

type Element = Record<string, unknown>;

export const NVSMI_BANNER = /={4,20}NVSMI LOG={4,20}/;

/** By "parent.name" or by name, where the XML's tag is not just the text's name in lower case. */
const TAGS: Record<string, string> = {
  serial_number: 'serial',
  gpu_uuid: 'uuid',
  'mig_mode.current': 'current_mig',
  'ecc_mode.current': 'current_ecc',
  'pci.device_id': 'pci_device_id',
  'pci.bus_id': 'pci_bus_id',
  gpu_link_info: 'pci_gpu_link_info',
  pcie_generation: 'pcie_gen',
  'pcie_gen.max': 'max_link_gen',
  'pcie_gen.current': 'current_link_gen',
  link_width: 'link_widths',
  'link_widths.max': 'max_link_width',
  'link_widths.current': 'current_link_width',
  replays_since_reset: 'replay_counter',
  'remapped_rows.uncorrectable_error': 'remapped_row_unc',
  'remapped_rows.pending': 'remapped_row_pending',
  remapping_failure_occurred: 'remapped_row_failure',
  pending_page_blacklist: 'pending_blacklist',
  'retired_pages.pending': 'pending_retirement',
  gpu_current_temp: 'gpu_temp',
  memory_current_temp: 'memory_temp',
  gpu_slowdown_temp: 'gpu_temp_slow_threshold',
  cliqueid: 'cliqueId',
  clusteruuid: 'clusterUuid',
  idle: 'gpu_idle',
};

/** `--unit` prints the same banner, over a list of chassis. */
export const isNvidiaSmiText = (text: string): boolean =>
  NVSMI_BANNER.test(text) && (text.includes('Attached GPUs') || !text.includes('Attached Units'));

/** Reads `nvidia-smi -q` into the tree that its XML has. Null unless every attached GPU is there, and whole. */
export function parseNvidiaSmiText(text: string): Gpus | null {
  const gpus: Element[] = [];
  const root = { depth: -1, tag: '', element: { gpu: gpus } as Element };
  const open = [root];
  for (const line of linesOf(text.slice(text.search(NVSMI_BANNER)))) {
    const depth = line.search(/\S/);
    if (depth < 0) continue;
    const address = /^ *GPU ([\dA-Fa-f]{4,8}:[\dA-Fa-f:.]{7}) *$/.exec(line)?.[1];
    while ((open.at(-1) ?? root).depth >= depth) open.pop();
    const parent = open.at(-1) ?? root;
    const [name = '', ...value] = line.split(' : ');
    const own = name.trim().toLowerCase().replace(/\W+/g, '_');
    const tag = TAGS[`${parent.tag}.${own}`] ?? (Object.hasOwn(TAGS, own) ? TAGS[own] : own) ?? own;
    if (value.length > 0) {
      parent.element[tag] ??= value.join(' : ').trim();
      continue;
    }
    const element: Element = address ? { '@_id': address } : {};
    if (address) gpus.push(element);
    else parent.element[tag] ??= element;
    open.push({ depth, tag, element });
  }
  const isWhole = (gpu: Element) =>
    'product_name' in gpu ? 'processes' in gpu : Object.keys(gpu).length === Object.keys(gpus[0] ?? {}).length;
  if (gpus.length !== Number(root.element.attached_gpus) || !gpus.every(isWhole)) return null;
  // Its list of processes has another shape than the XML's, and no check of a file reads it.
  for (const gpu of gpus) gpu.processes = undefined;
  return gpusIn(root.element, text);
}
