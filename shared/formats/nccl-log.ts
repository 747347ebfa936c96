import type { NcclLog } from '../facts/nccl.ts';
import { jobErrorIn } from '../job-errors.ts';
import { oneLine } from '../text.ts';

const MAX_WARNINGS = 20;
const MAX_LINE_LENGTH = 4096;

const LACKS = [
  ['libibverbs', 'Failed to open libibverbs'],
  ['topology-file', 'Could not open XML topology file'],
] as const;

export const isNcclLog = (text: string): boolean => /NCCL (INFO|WARN) /.test(text);

/** Reads what NCCL prints under NCCL_DEBUG=INFO or WARN, from one rank or many. */
export function parseNcclLog(text: string): NcclLog {
  const networks = new Set<string>();
  const netTransports = new Set<string>();
  const warnings = new Set<string>();
  const errors = new Set<string>();
  let ports: Set<string> | null = null;
  let version: string | null = null;
  let nodes: number | null = null;
  let nvlsChannels: number | undefined;
  const directByHost = new Map<string, boolean>();

  for (const whole of text.split('\n')) {
    const line = whole.slice(0, MAX_LINE_LENGTH);
    version ??= /NCCL version (\d+\.\d+\.\d+)/.exec(line)?.[1] ?? null;

    const [, transport, options = ''] = / via NET\/([^/]{1,40})\/\d(\S*)/.exec(line) ?? [];
    if (transport) {
      netTransports.add(transport);
      const host = /([\w.-]{1,64}):\d+:\d+ \[/.exec(line)?.[1] ?? '';
      directByHost.set(host, directByHost.get(host) || options.includes('/GDRDMA'));
    }
    nodes = Math.max(nodes ?? 0, Number(/ nNodes (\d{1,6}) /.exec(line)?.[1] ?? 0)) || null;
    const nvls = / (\d{1,4}) nvls channels/.exec(line)?.[1];
    if (nvls) nvlsChannels = Math.max(nvlsChannels ?? 0, Number(nvls));

    const network = /NCCL INFO Using network (.{1,40})/.exec(line)?.[1];
    if (network) networks.add(network.trim());

    // Printed even with no device, as "Using [RO]; OOB ...".
    const devices = /NET\/IB : Using([^;]*)/.exec(line)?.[1];
    if (devices !== undefined) {
      ports ??= new Set();
      for (const [, port = ''] of devices.matchAll(/\[\d+\] ?([\w.-]{1,64}:\d+)\//g)) ports.add(port);
    }

    const warning = /NCCL WARN (.+)/.exec(line)?.[1];
    // Harmless warnings never crowd out the first of each error.
    const error = warning && jobErrorIn(line);
    if (warning && (warnings.size < MAX_WARNINGS || (error && !errors.has(error)))) warnings.add(oneLine(warning));
    if (error) errors.add(error);
  }
  const lacks = LACKS.flatMap(([what, words]) => (text.includes(words) ? what : []));
  return {
    version,
    networks: [...networks],
    netTransports: [...netTransports].sort(),
    gdrdma: [...directByHost.values()].includes(true),
    // Lines that other output has run into may have lost their host.
    stagedHosts: [...directByHost].flatMap(([host, direct]) =>
      direct || (!host && directByHost.size > 1) ? [] : [host],
    ),
    ...(text.includes(' via COLLNET/') && { collnet: true }),
    ...(/ via P2P\/(CUMEM\/)?MNNVL/.test(text) && { mnnvl: true }),
    ...(nvlsChannels !== undefined && { nvlsChannels }),
    ...(lacks.length > 0 && { lacks }),
    nodes,
    ports: ports && [...ports],
    warnings: [...warnings],
  };
}
