import type { Ibstat } from '../facts/ibstat.ts';
import type { Facts } from '../facts/index.ts';
import type { Rdma } from '../facts/rdma.ts';
import { cleanText } from './clean.ts';
import { isDcgmiDiag, parseDcgmiDiag, summariseDcgmiDiag } from './dcgmi-diag.ts';
import { isIbnetdiscover, parseIbnetdiscover, summariseIbnetdiscover } from './ibnetdiscover.ts';
import { isIbstat, parseIbstat, summariseIbstat } from './ibstat.ts';
import { isIperf3, parseIperf3, summariseIperf3 } from './iperf3.ts';
import { isKernelLog, parseKernelLog, summariseKernelLog } from './kernel-log.ts';
import { isNcclLog, parseNcclLog } from './nccl-log.ts';
import { isNcclTests, parseNcclTests, summariseNcclTests } from './nccl-tests.ts';
import { isNvidiaSmiNvlink, parseNvidiaSmiNvlink, summariseNvidiaSmiNvlink } from './nvidia-smi-nvlink.ts';
import { isNvidiaSmiTopo, parseNvidiaSmiTopo, summariseNvidiaSmiTopo } from './nvidia-smi-topo.ts';
import { isNvidiaSmiXml, parseNvidiaSmiXml, summariseNvidiaSmiXml } from './nvidia-smi-xml.ts';
import { isPerftest, parsePerftest, summarisePerftest } from './perftest.ts';
import { isSlurmTopology, parseSlurmTopology, summariseSlurmTopology } from './slurm-topology.ts';

export interface Saved {
  format: string;
  /** Null where the format is plain but the text cannot be read as a whole. */
  content: { summary: object; facts: Facts } | null;
}

function format<T>(
  name: string,
  is: (text: string) => boolean,
  parse: (text: string) => T | null,
  summarise: (fact: T) => object,
  factsOf: (value: T) => Facts,
) {
  function read(text: string): Saved {
    const value = parse(text);
    return { format: name, content: value === null ? null : { summary: summarise(value), facts: factsOf(value) } };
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
    bootLog: { value: { bootId: null, events: events.map((event) => ({ ...event, beforeEnrolment: false })) } },
  })),
];

/**
 * Reads saved tool output, or gives null for an unknown format. One paste may hold several tools' output:
 * the first names the format, and the facts of all are judged, so that a fault in a later one is not passed over.
 */
export function readSaved(savedText: string): Saved | null {
  const text = cleanText(savedText);
  const [first, ...others] = SAVED_FORMATS.filter(({ is }) => is(text)).map(({ read }) => read(text));
  if (!first?.content) return first ?? null;
  const facts: Facts = Object.assign({}, ...others.map(({ content }) => content?.facts), first.content.facts);
  return { ...first, content: { ...first.content, facts } };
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
