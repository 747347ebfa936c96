import { isPresent } from '../collections.ts';
import type { Ibstat } from '../facts/ibstat.ts';
import type { Facts } from '../facts/index.ts';
import type { Rdma } from '../facts/rdma.ts';
import { cleanText, plainLinesOf } from './clean.ts';
import { isDcgmiDiag, parseDcgmiDiag, summariseDcgmiDiag } from './dcgmi-diag.ts';
import { isGpuBurn, parseGpuBurn } from './gpu-burn.ts';
import { isIbnetdiscover, parseIbnetdiscover, summariseIbnetdiscover } from './ibnetdiscover.ts';
import { isIbstat, parseIbstat, summariseIbstat } from './ibstat.ts';
import { isIperf3, parseIperf3, summariseIperf3 } from './iperf3.ts';
import { isJobLog, parseJobLog } from './job-log.ts';
import { isKernelLog, isMostlyKernelLog, parseKernelLog, summariseKernelLog } from './kernel-log.ts';
import { isNcclLog, parseNcclLog } from './nccl-log.ts';
import { isNcclTests, parseNcclTests, summariseNcclTests } from './nccl-tests.ts';
import { isNvidiaSmiNvlink, parseNvidiaSmiNvlink, summariseNvidiaSmiNvlink } from './nvidia-smi-nvlink.ts';
import { isNvidiaSmiText, NVSMI_BANNER, parseNvidiaSmiText } from './nvidia-smi-text.ts';
import { isNvidiaSmiTopo, parseNvidiaSmiTopo, summariseNvidiaSmiTopo } from './nvidia-smi-topo.ts';
import { isNvidiaSmiXml, parseNvidiaSmiXml, summariseNvidiaSmiXml } from './nvidia-smi-xml.ts';
import { isPerftest, parsePerftest, summarisePerftest } from './perftest.ts';
import { isSlurmTopology, parseSlurmTopology, summariseSlurmTopology } from './slurm-topology.ts';

export interface Saved {
  format: string;
  summary: object;
  /** One for each output in the text, since a file may hold several tools' or several nodes'. */
  facts: Facts[];
  /** Whether any of them is cut off or damaged beyond reading. */
  damaged: boolean;
  /** A tool's own report that it has lost a GPU, which may stand among any output. */
  failure: string | null;
  /** Output in it that can show a fault, and that no parser reads. */
  unread: string[];
}

const LOST_GPU = /Unable to determine the device handle.{0,200}/;

const UNREAD: [what: string, sign: RegExp][] = [
  ["an ERR! in nvidia-smi's table", /\|.{0,100}ERR!/],
  ["DCGM's table", /\| Diagnostic {1,40}\| Result/],
  ["lspci's links", /\bLnkSta:/],
  ['nvbandwidth', /nvbandwidth Version/],
  ['p2pBandwidthLatencyTest', /P2P Connectivity Matrix/],
  ["NCCL's RAS report", /^Communicators\.\.\./m],
];

const splitBefore = (start: RegExp) => (text: string) => text.split(new RegExp(`(?=${start.source})`, 'm'));

/** Another node's ibstat begins where an adapter's name comes round again. */
function splitIbstat(text: string): string[] {
  const dumps = [''];
  const seen = new Set<string | undefined>();
  for (const block of splitBefore(/^ {0,8}CA '/)(text)) {
    const name = /CA '(.{1,80})'/.exec(block)?.[1];
    if (seen.has(name)) {
      seen.clear();
      dumps.push('');
    }
    seen.add(name);
    dumps[dumps.length - 1] += block;
  }
  return dumps;
}

/** For the formats whose parser describes one node. */
const SPLITS: Record<string, (text: string) => string[]> = {
  'nvidia-smi-xml': splitBefore(/<nvidia_smi_log>/),
  'nvidia-smi-topo': splitBefore(/^[ \t]{0,20}(?:\[4m)?GPU0[ \t]{1,20}(?:GPU1|NIC0|mlx|CPU)/),
  'nvidia-smi-text': splitBefore(new RegExp(`(?<!=)${NVSMI_BANNER.source}`)),
  ibstat: splitIbstat,
};

function format<T>(
  name: string,
  is: (text: string) => boolean,
  parse: (text: string) => T | null,
  summarise: (fact: T) => object,
  factsOf: (value: T) => Facts,
) {
  function read(text: string) {
    const parts = (SPLITS[name]?.(text) ?? [text]).filter((part) => part === text || is(part));
    const values = parts.map(parse).filter(isPresent);
    const [first] = values;
    const summary = {
      ...(first !== undefined && summarise(first)),
      ...(values.length > 1 && { outputs: values.length }),
    };
    return {
      format: name,
      summary,
      facts: values.map(factsOf),
      damaged: values.length === 0 || values.length < parts.length,
    };
  }
  return { name, is, read };
}

/** In order: nccl-tests prints NCCL's log among its rows, and anything may have been logged through the kernel. */
export const SAVED_FORMATS = [
  format('nvidia-smi-xml', isNvidiaSmiXml, parseNvidiaSmiXml, summariseNvidiaSmiXml, (value) => ({ gpus: { value } })),
  format('nccl-tests', isNcclTests, parseNcclTests, summariseNcclTests, (value) => ({ ncclTests: { value } })),
  format(
    'nccl-log',
    isNcclLog,
    parseNcclLog,
    (log) => log,
    (value) => ({ ncclLog: { value } }),
  ),
  format('nvidia-smi-topo', isNvidiaSmiTopo, parseNvidiaSmiTopo, summariseNvidiaSmiTopo, (value) => ({
    gpuTopology: { value },
  })),
  format('nvidia-smi-nvlink', isNvidiaSmiNvlink, parseNvidiaSmiNvlink, summariseNvidiaSmiNvlink, (value) => ({
    nvlink: { value },
  })),
  format('dcgmi-diag', isDcgmiDiag, parseDcgmiDiag, summariseDcgmiDiag, (value) => ({ dcgm: { value } })),
  format('ibstat', isIbstat, parseIbstat, summariseIbstat, (value) => ({
    ibstat: { value },
    ...(!value.truncated && { rdma: { value: portsIn(value) } }),
  })),
  format('perftest', isPerftest, parsePerftest, summarisePerftest, (value) => ({ perftest: { value } })),
  format('iperf3', isIperf3, parseIperf3, summariseIperf3, (value) => ({ iperf3: { value } })),
  format('ibnetdiscover', isIbnetdiscover, parseIbnetdiscover, summariseIbnetdiscover, (value) => ({
    ibnetdiscover: { value },
  })),
  format('slurm-topology', isSlurmTopology, parseSlurmTopology, summariseSlurmTopology, (value) => ({
    slurmTopology: { value },
  })),
  format('kernel-log', isKernelLog, parseKernelLog, summariseKernelLog, ({ events }) => ({
    bootLog: {
      value: {
        bootId: null,
        wrapped: false,
        isSaved: true,
        events: events.map((event) => ({ ...event, beforeEnrolment: false })),
      },
    },
  })),
  format('nvidia-smi-text', isNvidiaSmiText, parseNvidiaSmiText, summariseNvidiaSmiXml, (value) => ({
    gpus: { value },
  })),
  format(
    'gpu-burn',
    isGpuBurn,
    parseGpuBurn,
    (burn) => burn,
    (value) => ({ gpuBurn: { value } }),
  ),
];

/**
 * Reads saved tool output, or gives null for an unknown format. One paste may hold several tools' output:
 * the first names the format, and the facts of all are judged, so that a fault in a later one is not passed over.
 */
export function readSaved(savedText: string): Saved | null {
  const text = cleanText(savedText);
  const found: Omit<Saved, 'failure' | 'unread'>[] = SAVED_FORMATS.filter(({ is }) => is(text)).map(({ read }) =>
    read(text),
  );
  if (isJobLog(text)) {
    const value = parseJobLog(plainLinesOf(savedText));
    const summary = { outcome: value.outcome, suspects: value.suspects };
    const nccl = found.find(({ format }) => format === 'nccl-log');
    // With neither NCCL's lines nor an error, nothing shows how far the job came.
    const damaged = found.length === 0 && value.outcome === 'unknown';
    if (nccl) {
      Object.assign(nccl.summary, summary);
      Object.assign(nccl.facts[0] ?? {}, { jobLog: { value } });
    } else found.push({ format: 'job-log', summary, facts: [{ jobLog: { value } }], damaged });
  }
  const [first] = found;
  if (!first) return null;
  const isStray = found.length === 1 && first.facts[0]?.bootLog?.value?.events.length === 0 && !isMostlyKernelLog(text);
  if (isStray) return null;
  const failure = LOST_GPU.exec(text)?.[0] ?? null;
  return {
    ...first,
    facts: found.flatMap(({ facts }) => facts),
    damaged: found.some(({ damaged }) => damaged),
    failure,
    unread: UNREAD.flatMap(([what, sign]) => (sign.test(text) ? what : [])),
  };
}

/** As sysfs would have shown them, so that the checks of a live node apply. */
function portsIn({ ports }: Ibstat): Rdma {
  return {
    ports: ports.map(({ device, port, guid, adapterType, firmware, linkLayer, state, physicalState, rateGbps }) => ({
      name: `${device ?? 'port'}:${port}`,
      pciAddress: null,
      guid,
      board: adapterType,
      firmware,
      linkLayer,
      state: state === 'Initializing' ? 'INIT' : (state?.toUpperCase() ?? null),
      physicalState,
      rateGbps,
      pkeys: null,
      gids: null,
      counters: {},
    })),
  };
}
