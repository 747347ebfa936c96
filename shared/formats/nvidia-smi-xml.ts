import { XMLParser } from 'fast-xml-parser';
import { isPresent } from '../collections.ts';
import type { Gpu, Gpus } from '../facts/gpus.ts';
import { normalisePciAddress } from '../pci.ts';
import { sum } from '../stats.ts';

const parser = new XMLParser({
  // Or driver 570.10 would become 570.1.
  parseTagValue: false,
  processEntities: false,
  jPath: false,
  ignoreAttributes: (name) => name !== 'id',
  // Hundreds of clock pairs a GPU, none of them used.
  stopNodes: ['*.supported_clocks'],
});

const LOST = /GPU is lost|GPU requires reset|Unknown Error/i;
const UNKNOWN = /^\[?(N\/A|Not Supported|Insufficient Permissions|.*deprecated)?\]?$/i;
const END_TAG = '</nvidia_smi_log>';

export const isNvidiaSmiXml = (text: string): boolean => text.includes('<nvidia_smi_log>');

/** Reads `nvidia-smi -q -x`. A cut-off document gives null, since its GPU count would mislead. */
export function parseNvidiaSmiXml(text: string): Gpus | null {
  const start = text.indexOf('<nvidia_smi_log>');
  const end = text.indexOf(END_TAG, start);
  if (start < 0 || end < 0) return null;
  let log: unknown;
  try {
    log = at(parser.parse(text.slice(start, end + END_TAG.length)), 'nvidia_smi_log');
  } catch {
    return null;
  }
  return gpusIn(log, text);
}

export function gpusIn(log: unknown, text: string): Gpus {
  return {
    driver: textAt(log, 'driver_version'),
    cuda: textAt(log, 'cuda_version'),
    inforomCorrupted: text.includes('infoROM is corrupted'),
    gpus: listAt(log, 'gpu').map(gpuOf),
  };
}

export function summariseNvidiaSmiXml({ gpus, driver, cuda }: Gpus) {
  return { gpus: gpus.length, model: gpus[0]?.model ?? null, driver, cuda };
}

function gpuOf(gpu: unknown, index: number): Gpu {
  const link = at(gpu, 'pci.pci_gpu_link_info');
  const power = at(gpu, 'gpu_power_readings') ?? at(gpu, 'power_readings');
  const virtualization = textAt(gpu, 'gpu_virtualization_mode.virtualization_mode');
  return {
    index,
    pciAddress: normalisePciAddress(textAt(gpu, 'pci.pci_bus_id') ?? textAt(gpu, '@_id') ?? ''),
    pciDeviceId: textAt(gpu, 'pci.pci_device_id')?.slice(0, 4).toLowerCase() ?? null,
    uuid: textAt(gpu, 'uuid'),
    serial: textAt(gpu, 'serial'),
    model: textAt(gpu, 'product_name'),
    vbios: textAt(gpu, 'vbios_version'),
    lost: isLost(gpu),
    passedThrough: virtualization === null ? null : virtualization !== 'None',
    memoryMiB: numberAt(gpu, 'fb_memory_usage.total'),
    persistence: flagAt(gpu, 'persistence_mode'),
    mig: flagAt(gpu, 'mig_mode.current_mig'),
    pcie: {
      width: numberAt(link, 'link_widths.current_link_width'),
      maxWidth: numberAt(link, 'link_widths.max_link_width'),
      generation: numberAt(link, 'pcie_gen.current_link_gen'),
      maxGeneration: numberAt(link, 'pcie_gen.max_link_gen'),
      replays: numberAt(gpu, 'pci.replay_counter'),
    },
    ecc: {
      enabled: flagAt(gpu, 'ecc_mode.current_ecc'),
      sinceBoot: eccCountsOf(at(gpu, 'ecc_errors.volatile')),
      lifetime: eccCountsOf(at(gpu, 'ecc_errors.aggregate')),
      sramThresholdExceeded: flagAt(gpu, 'ecc_errors.aggregate.sram_threshold_exceeded'),
    },
    repairs: repairsOf(gpu),
    recoveryAction: recoveryActionOf(gpu),
    temperature: {
      gpuC: numberAt(gpu, 'temperature.gpu_temp'),
      memoryC: numberAt(gpu, 'temperature.memory_temp'),
      slowdownC: numberAt(gpu, 'temperature.gpu_temp_slow_threshold'),
    },
    power: {
      drawW: numberAt(power, 'power_draw') ?? numberAt(power, 'average_power_draw'),
      limitW: numberAt(power, 'current_power_limit') ?? numberAt(power, 'power_limit'),
      defaultLimitW: numberAt(power, 'default_power_limit'),
    },
    throttling: throttlingOf(gpu),
    fabric: fabricOf(gpu),
    processes: processesOf(gpu),
  };
}

/** One "Unknown Error" can be a sensor that the driver cannot read; a lost GPU gives them for its memory too. */
function isLost(gpu: unknown): boolean {
  const memory = at(gpu, 'fb_memory_usage.total');
  return (
    (typeof memory === 'string' && LOST.test(memory)) || /GPU is lost|GPU requires reset/.test(JSON.stringify(gpu))
  );
}

function eccCountsOf(counts: unknown) {
  const total = (names: RegExp, olderPath: string) =>
    sumKnown(keysOf(counts).flatMap((key) => (names.test(key) ? [numberAt(counts, key)] : []))) ??
    numberAt(counts, olderPath);
  return {
    correctable: total(/^[sd]ram_correctable/, 'single_bit.total'),
    uncorrectable: total(/^[sd]ram_uncorrectable/, 'double_bit.total'),
  };
}

function repairsOf(gpu: unknown): Gpu['repairs'] {
  const anyOf = (...paths: string[]) => {
    const flags = paths.map((path) => flagAt(gpu, path)).filter(isPresent);
    return flags.length === 0 ? null : flags.includes(true);
  };
  return {
    pending: anyOf(
      'remapped_rows.remapped_row_pending',
      'retired_pages.pending_retirement',
      'retired_pages.pending_blacklist',
      'ecc_errors.channel_repair_pending',
      'ecc_errors.tpc_repair_pending',
    ),
    failed: anyOf('remapped_rows.remapped_row_failure', 'ecc_errors.unrepairable_memory'),
    uncorrectableRows: numberAt(gpu, 'remapped_rows.remapped_row_unc'),
    retiredPages: sumKnown([
      numberAt(gpu, 'retired_pages.multiple_single_bit_retirement.retired_count'),
      numberAt(gpu, 'retired_pages.double_bit_retirement.retired_count'),
    ]),
  };
}

function recoveryActionOf(gpu: unknown): string | null {
  if (flagAt(gpu, 'gpu_reset_status.reset_required')) return 'Reset';
  if (flagAt(gpu, 'gpu_reset_status.drain_and_reset_recommended')) return 'Drain and Reset';
  return (
    textAt(gpu, 'gpu_recovery_action') ?? (flagAt(gpu, 'gpu_reset_status.reset_required') === false ? 'None' : null)
  );
}

/** Driver 535 renamed clocks_throttle_reasons to clocks_event_reasons. */
function throttlingOf(gpu: unknown): string[] | null {
  const reasons = at(gpu, 'clocks_event_reasons') ?? at(gpu, 'clocks_throttle_reasons');
  const known = keysOf(reasons).filter((key) => textAt(reasons, key) !== null);
  if (known.length === 0) return null;
  return known.filter((key) => textAt(reasons, key) === 'Active').map((key) => key.replace(/^clocks_\w+?_reason_/, ''));
}

function fabricOf(gpu: unknown): Gpu['fabric'] {
  const fabric = at(gpu, 'fabric');
  const health = at(fabric, 'health');
  const problems = keysOf(health).flatMap((key) => {
    const value = textAt(health, key);
    const bad =
      key === 'incorrect_configuration'
        ? value !== null && !/^(None|False)$/.test(value)
        : key !== 'partition_assigned' && /^(True|Unhealthy|Degraded|Limited Capacity)$/i.test(value ?? '');
    return bad ? [`${key}: ${value}`] : [];
  });
  const cluster = textAt(fabric, 'clusterUuid') ?? '';
  // An HGX board shows zeros.
  const rack = /[^0-]/.test(cluster) && {
    clique: `${cluster}/${textAt(fabric, 'cliqueId')}`,
    tray: numberAt(gpu, 'platformInfo.tray_index') ?? undefined,
  };
  return { state: textAt(fabric, 'state'), status: textAt(fabric, 'status'), problems, ...rack };
}

function processesOf(gpu: unknown): Gpu['processes'] {
  const processes = at(gpu, 'processes');
  if (processes === undefined || (typeof processes === 'string' && processes !== '')) return null;
  return listAt(processes, 'process_info').map((process) => ({
    pid: numberAt(process, 'pid'),
    name: textAt(process, 'process_name'),
    memoryMiB: numberAt(process, 'used_memory'),
    compute: textAt(process, 'type') !== 'G',
  }));
}

const isElement = (value: unknown): value is Record<string, unknown> => typeof value === 'object' && value !== null;
const keysOf = (element: unknown) => (isElement(element) ? Object.keys(element) : []);
const sumKnown = (values: (number | null)[]) => (values.some(isPresent) ? sum(values.filter(isPresent)) : null);

function at(element: unknown, path: string): unknown {
  return path.split('.').reduce((parent, name) => (isElement(parent) ? parent[name] : undefined), element);
}

function listAt(element: unknown, path: string): unknown[] {
  return [at(element, path)].flat().filter(isElement);
}

function textAt(element: unknown, path: string): string | null {
  const value = at(element, path);
  return typeof value === 'string' && !UNKNOWN.test(value) && !LOST.test(value) ? value : null;
}

function numberAt(element: unknown, path: string): number | null {
  const value = Number.parseFloat(textAt(element, path) ?? '');
  return Number.isFinite(value) ? value : null;
}

function flagAt(element: unknown, path: string): boolean | null {
  const value = textAt(element, path) ?? '';
  if (/^(Yes|Enabled|True)$/.test(value)) return true;
  return /^(No|Disabled|False)$/.test(value) ? false : null;
}
