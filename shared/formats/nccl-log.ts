import type { NcclLog } from '../facts/nccl.ts';
import { jobErrorIn } from '../job-errors.ts';
import { oneLine } from '../text.ts';

const MAX_WARNINGS = 20;
const MAX_LINE_LENGTH = 4096;

const LACKS = [
  ['libibverbs', 'Failed to open libibverbs'],
  ['topology-file', 'Could not open XML topology file'],
] as const;

/** Its host and its pid. */
export const NCCL_PROCESS = /(?<![\w.-])([\w.-]{1,64}):(\d{1,8}):\d{1,8} \[\d{1,3}\] /;

export const ncclLevelOf = (line: string): 'INFO' | 'WARN' | null =>
  line.includes('WARN ') && line.includes('NCCL WARN ') ? 'WARN' : line.includes('NCCL INFO ') ? 'INFO' : null;

/** Reads what NCCL prints under NCCL_DEBUG=INFO or WARN, from one rank or many, a line at a time. */
export function createNcclLogReader() {
  const networks = new Set<string>();
  const netTransports = new Set<string>();
  const warnings = new Set<string>();
  const errors = new Set<string>();
  const directByHost = new Map<string, boolean>();
  const lacks = new Set<(typeof LACKS)[number][0]>();
  const found: Pick<NcclLog, 'version' | 'nodes' | 'collnet' | 'mnnvl' | 'nvlsChannels'> = {
    version: null,
    nodes: null,
  };
  let ports: Set<string> | null = null;

  function readChannel(line: string): void {
    const [, transport, options = ''] = / via NET\/([^/]{1,40})\/\d(\S*)/.exec(line) ?? [];
    if (line.includes('COLLNET/') && line.includes(' via COLLNET/')) found.collnet = true;
    if (line.includes('MNNVL') && / via P2P\/(CUMEM\/)?MNNVL/.test(line)) found.mnnvl = true;
    if (!transport) return;
    netTransports.add(transport);
    const host = NCCL_PROCESS.exec(line)?.[1] ?? '';
    // A part of a line would keep the whole chunk that it was read in alive.
    const was = directByHost.get(host);
    if (!was) directByHost.set(was === undefined ? structuredClone(host) : host, options.includes('/GDRDMA'));
  }

  function readSetUp(line: string): void {
    found.version ??= /NCCL version (\d+\.\d+\.\d+)/.exec(line)?.[1] ?? null;
    found.nodes = Math.max(found.nodes ?? 0, Number(/ nNodes (\d{1,6}) /.exec(line)?.[1] ?? 0)) || null;
    const nvls = / (\d{1,4}) nvls channels/.exec(line)?.[1];
    if (nvls) found.nvlsChannels = Math.max(found.nvlsChannels ?? 0, Number(nvls));
    for (const [what, words] of LACKS) if (line.includes(words)) lacks.add(what);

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

  return {
    add(whole: string): void {
      const line = whole.slice(0, MAX_LINE_LENGTH);
      if (line.includes(' via ')) readChannel(line);
      if (/NCCL version| nNodes | nvls chan|Using |NCCL WARN|to open lib|not open XML/.test(line)) readSetUp(line);
    },

    end(): NcclLog {
      const { version, nodes, ...features } = found;
      return {
        version,
        networks: [...networks],
        netTransports: [...netTransports].sort(),
        gdrdma: [...directByHost.values()].includes(true),
        // Lines that other output has run into may have lost their host.
        stagedHosts: [...directByHost].flatMap(([host, direct]) =>
          direct || (!host && directByHost.size > 1) ? [] : [host],
        ),
        ...features,
        ...(lacks.size > 0 && { lacks: LACKS.flatMap(([what]) => (lacks.has(what) ? what : [])) }),
        nodes,
        ports: ports && [...ports],
        warnings: [...warnings],
      };
    },
  };
}

export function parseNcclLog(text: string): NcclLog {
  const reader = createNcclLogReader();
  for (const line of text.split('\n')) reader.add(line);
  return reader.end();
}
