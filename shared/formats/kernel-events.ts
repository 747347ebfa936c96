import type { KernelEvent, Mlx5Topic } from '../facts/kernel-log.ts';
import { normalisePciAddress } from '../pci.ts';

export type Sighting = Pick<KernelEvent, 'kind' | 'code' | 'pciAddress' | 'level' | 'topic'>;
type Level = KernelEvent['level'];

/** Every line that a reader below cares for holds one of these. */
export const WORTH_READING =
  /Xid|NVRM|fallen off|AER|DPC|PCIe Bus|Hardware Error|BERT|EDAC|mce|[Mm]achine check|Memory fail|mlx5|Kernel panic|IO_PAGE_FAULT|DMAR: /;

const ADDRESS = String.raw`(?:[0-9a-fA-F]{4,8}:)?[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.[0-7])?`;
const WHOLE_ADDRESS = /\b[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]\b/;
const XID = new RegExp(String.raw`\b(S?)Xid \((?:PCI:)?(${ADDRESS})[^)]{0,40}\): (\d{1,6})\b,? ?(\S{0,12})`);
const NAMED_GPU = new RegExp(`NVRM: +(?:The NVIDIA )?GPU (?:at )?(?:PCI:)?(${ADDRESS})`);
const AER_RECEIVED = /AER: (?:Multiple )?(\w{1,14}(?: \([\w-]{1,10}\))?) error (?:message )?received(?::| from) (\S+)/;
const AER_DETAIL = /PCIe Bus Error: severity=([^,]{1,40})/;

/** In order, since the health report also names the temperature and the firmware as causes. */
const MLX5_PATTERNS: [Mlx5Topic, RegExp][] = [
  ['temperature', /high temperature/i],
  ['power', /insufficient power|power budget exceeded/i],
  ['cable', /cable error/i],
  ['command-timeout', /timeout\. Will cause a leak|No done completion/],
  ['firmware', /firmware internal error|Firmware over \d+ MS in|firmware (?:crash|assert)/i],
  [
    'health',
    /health compromised|Health issue observed|Fatal error \d+ detected|health recovery (?:failed|flow aborted)/i,
  ],
  ['health', /PCI slot is unavailable|(?:mlx5_(?:init|load)_one|probe (?:of \S+|with driver \S+)) failed/],
  ['pcie-bandwidth', /available PCIe bandwidth, limited by/],
];

const sighting = (kind: Sighting['kind'], known: Partial<Sighting>): Sighting => ({
  kind,
  code: null,
  pciAddress: null,
  level: null,
  topic: null,
  ...known,
});

/** NVIDIA's driver leaves out the function, and old ones the domain. */
function completeAddress(text: string): string | null {
  const address = text.includes('.') ? text : `${text}.0`;
  return normalisePciAddress(address.split(':').length === 2 ? `0000:${address}` : address);
}

const firstAddress = (text: string) => normalisePciAddress(WHOLE_ADDRESS.exec(text)?.[0] ?? '');

function levelOf(words: string): Level {
  if (/non-fatal|recoverable|deferred/i.test(words)) return 'uncorrected';
  if (/fatal/i.test(words)) return 'fatal';
  if (/uncorrect/i.test(words)) return 'uncorrected';
  return /correct/i.test(words) ? 'corrected' : null;
}

/** A reader for one log's lines, in order. It remembers a little, since some reports take several lines. */
export function createEventReader(): (text: string) => Sighting | null {
  const readers = [
    createXidReader(),
    createFallenReader(),
    createAerReader(),
    createApeiReader(),
    readMce,
    readMlx5,
    createLinkReader(),
    readOthers,
  ];
  return (text) => {
    for (const read of readers) {
      const found = read(text);
      if (found) return found;
    }
    return null;
  };
}

function createXidReader() {
  const reported = new Set<string>();
  return (text: string): Sighting | null => {
    const [, isSwitch, address, code, word = ''] = XID.exec(text) ?? [];
    if (address === undefined) return null;
    // The clean-up after an error names it, so it counts even where its own line is gone.
    const [, cause] = /caused by previous Xid (\d{1,6})\b/.exec(text) ?? [];
    const shown = cause && !reported.has(`${address} ${cause}`) ? cause : code;
    const known = { code: Number(shown), pciAddress: completeAddress(address) };
    if (!isSwitch) reported.add(`${address} ${shown}`);
    // NVLink's Xids say whether they are fatal, and Xid 154 also reports that no action is needed any more.
    if (!isSwitch)
      return sighting('xid', { ...known, level: /\bNonfatal\b|to 0x0 \(None\)/.test(text) ? 'corrected' : null });
    // An SXid's first line is followed by others with the same code that only dump registers.
    if (/^(?:Severity|Data)/.test(word) && reported.has(`${address} ${code}`)) return null;
    reported.add(`${address} ${code}`);
    return sighting('sxid', { ...known, level: /^fatal/i.test(word) ? 'fatal' : null });
  };
}

function createFallenReader() {
  let announced: string | null = null;
  return (text: string): Sighting | null => {
    if (/NVRM: .{0,200}\[NV_ERR_GPU_IS_LOST\]/.test(text)) return sighting('fallen-off-bus', {});
    const address = NAMED_GPU.exec(text)?.[1];
    const named = address === undefined ? null : completeAddress(address);
    if (text.includes('RmInitAdapter failed')) return sighting('gpu-init', { pciAddress: named });
    if (text.includes('The NVIDIA GPU')) announced = named;
    if (!/fallen off the bus/.test(text) || !/NVRM|GPU has fallen/.test(text)) return null;
    const pciAddress = named ?? announced;
    announced = null;
    return sighting('fallen-off-bus', { pciAddress });
  };
}

function createAerReader() {
  let received: Sighting | null = null;
  return (text: string): Sighting | null => {
    const [, severity, source = ''] = AER_RECEIVED.exec(text) ?? [];
    if (severity !== undefined) {
      const pciAddress = firstAddress(source) ?? requesterAddress(source, firstAddress(text));
      received = sighting('aer', { pciAddress, level: levelOf(severity) });
      return received;
    }
    const detail = (AER_DETAIL.exec(text) ?? /DPC: .{0,80}(ERR_FATAL|uncorrectable error)/.exec(text))?.[1];
    if (detail === undefined) return null;
    const found = sighting('aer', { pciAddress: firstAddress(text), level: levelOf(detail) });
    // The root port announces an error and the device then describes it: one error, not two.
    const announced = received?.pciAddress === found.pciAddress && received.level === found.level;
    received = null;
    return announced ? null : found;
  };
}

/** Kernels before 4.18 name the device as id=BBDF, in the reporting port's domain. */
function requesterAddress(source: string, port: string | null): string | null {
  const [, bus, slot] = /^id=([0-9a-f]{2})([0-9a-f]{2})/.exec(source) ?? [];
  if (slot === undefined || port === null) return port;
  const bits = Number.parseInt(slot, 16);
  return `${port.split(':')[0]}:${bus}:${(bits >> 3).toString(16).padStart(2, '0')}.${bits & 7}`;
}

/**
 * Where the firmware handles errors first, the kernel prints its record a field a line. Those that it kept from the
 * previous boot follow a line from BERT, and lack the {N} that numbers this boot's.
 */
function createApeiReader() {
  let level: Level = null;
  let isAfterBert = false;
  return (text: string): Sighting | null => {
    if (/BERT: |\{\d+\}\[Hardware Error/.test(text)) isAfterBert = text.includes('Error records from previous boot');
    const [, name, value = ''] =
      /\[Hardware Error\]: {1,8}(event severity|Error \d{1,4}, type|section_type|device_id): (.*)/.exec(text) ?? [];
    if (name === undefined) return null;
    const known = isAfterBert ? { topic: 'previous-boot' as const } : { level };
    if (name === 'device_id') return sighting('aer', { pciAddress: firstAddress(value), ...known });
    if (name === 'section_type') return /memory|processor/i.test(value) ? sighting('mce', known) : null;
    level = levelOf(value);
    return null;
  };
}

const MCI_STATUS_UNCORRECTED = 1n << 61n;

function readMce(text: string): Sighting | null {
  const edac = /\bEDAC MC\d{1,4}: (?:\d{1,10} )?(CE|UE)\b/.exec(text)?.[1];
  if (edac) return sighting('mce', { level: edac === 'CE' ? 'corrected' : 'uncorrected' });
  const status = /Machine Check(?: Exception| Event)?: {1,16}[0-9a-f]{1,16} Bank \d{1,3}: ([0-9a-f]{16})/.exec(
    text,
  )?.[1];
  if (status)
    return sighting('mce', { level: BigInt(`0x${status}`) & MCI_STATUS_UNCORRECTED ? 'uncorrected' : 'corrected' });
  const words =
    /Fatal (?:local )?machine check|mce: Uncorrected hardware memory error/i.exec(text)?.[0] ??
    /\[Hardware Error\]: (Corrected error|Uncorrected, software|Deferred error|System Fatal error)/.exec(text)?.[1];
  if (words) return sighting('mce', { level: levelOf(words) });
  return /Machine check events logged|Memory failure: 0x[0-9a-f]+: recovery action/.test(text)
    ? sighting('mce', {})
    : null;
}

function readMlx5(text: string): Sighting | null {
  if (!text.includes('mlx5')) return null;
  const topic = MLX5_PATTERNS.find(([, pattern]) => pattern.test(text))?.[0];
  return topic ? sighting('mlx5', { pciAddress: firstAddress(text), topic }) : null;
}

/** Every link is down once at boot, so only one that had come up counts. */
function createLinkReader() {
  const up = new Set<string | null>();
  return (text: string): Sighting | null => {
    const state = /mlx5_core .{0,60}: Link (up|down)\b/.exec(text)?.[1];
    const pciAddress = firstAddress(text);
    if (state === 'up') up.add(pciAddress);
    return state === 'down' && up.delete(pciAddress) ? sighting('link-down', { pciAddress }) : null;
  };
}

const INTEL_IOMMU_FAULT = new RegExp(String.raw`DMAR: .{0,40}Request device \[(${ADDRESS})\]`);

function readOthers(text: string): Sighting | null {
  if (text.includes('Kernel panic - not syncing')) return sighting('panic', {});
  if (text.includes('NVRM: API mismatch')) return sighting('api-mismatch', {});
  if (/NVRM: knvlink\w{1,60}: .{0,40}(?:Rx Detect Link mask|postRxDetLinkMask failed)/.test(text))
    return sighting('nvlink', {});
  const device = INTEL_IOMMU_FAULT.exec(text)?.[1];
  if (device) return sighting('iommu', { pciAddress: completeAddress(device) });
  if (!text.includes('IO_PAGE_FAULT')) return null;
  // Only AMD's line names the driver. Faults of other devices, such as a BMC, harm no job.
  const isOurs = /\b(?:nvidia|mlx5_core) [0-9a-f]{4}:/.test(text);
  return sighting('iommu', { pciAddress: firstAddress(text), level: isOurs ? 'uncorrected' : null });
}
