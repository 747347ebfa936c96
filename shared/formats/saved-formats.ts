import { isPresent } from '../collections.ts';
import type { Gpus } from '../facts/gpus.ts';
import type { Facts } from '../facts/index.ts';
import { isDcgmiDiag, parseDcgmiDiag, summariseDcgmiDiag } from './dcgmi-diag.ts';
import { DCGMI_HEADING, isDcgmiTable, parseDcgmiTable } from './dcgmi-table.ts';
import { evidenceOfFlight, isFlightJson, parseFlightJson } from './flight-recorder.ts';
import { isGpuBurn, parseGpuBurn } from './gpu-burn.ts';
import {
  isNvbandwidth,
  isP2pTest,
  P2P_BANNER,
  parseNvbandwidth,
  parseP2pTest,
  summariseNvbandwidth,
  summariseP2pTest,
} from './gpu-copies.ts';
import { isIbnetdiscover, parseIbnetdiscover, summariseIbnetdiscover } from './ibnetdiscover.ts';
import { isIbstat, parseIbstat, portsIn, splitIbstat, summariseIbstat } from './ibstat.ts';
import { isIperf3, parseIperf3, summariseIperf3 } from './iperf3.ts';
import { isIperf3Text, parseIperf3Text } from './iperf3-text.ts';
import type { JobEvidence } from './job-suspects.ts';
import { isKernelLine, isKernelLog, joinKernelLogs, parseKernelLog, summariseKernelLog } from './kernel-log.ts';
import { isLspci, parseLspci, summariseLspci } from './lspci.ts';
import { isNcclTests, parseNcclTests, summariseNcclTests } from './nccl-tests.ts';
import { isNvidiaSmiNvlink, parseNvidiaSmiNvlink, summariseNvidiaSmiNvlink } from './nvidia-smi-nvlink.ts';
import { isNvidiaSmiTable, parseNvidiaSmiTable, SMI_TABLE_BANNER } from './nvidia-smi-table.ts';
import { isNvidiaSmiText, NVSMI_BANNER, parseNvidiaSmiText } from './nvidia-smi-text.ts';
import { isNvidiaSmiTopo, parseNvidiaSmiTopo, summariseNvidiaSmiTopo } from './nvidia-smi-topo.ts';
import { isNvidiaSmiXml, parseNvidiaSmiXml, summariseNvidiaSmiXml } from './nvidia-smi-xml.ts';
import { isPerftest, isPerftestLine, parsePerftest, summarisePerftest } from './perftest.ts';
import { evidenceOfRas, isRas, parseRas, summariseRas } from './ras.ts';
import { splitBefore } from './scan.ts';
import { isSlurmTopology, parseSlurmTopology, summariseSlurmTopology } from './slurm-topology.ts';
import { isVerdicts, parseVerdicts, summariseVerdicts } from './verdicts.ts';

// The tools whose output `inspect` reads as a whole text.

interface Tool<T> {
  name: string;
  is(text: string): boolean;
  /** Whether a line has the shape of its output. */
  owns: RegExp | ((line: string) => boolean);
  /** Where the parser describes one node, or one run. */
  split?(text: string): string[];
  parse(text: string): T | null;
  /** For a log, which may be read in pieces. */
  join?(values: T[]): T;
  summarise(value: T): object;
  factsOf?(value: T): Facts;
  jobOf?(value: T, file: string): JobEvidence;
}

function tool<T>({ name, is, owns, split, parse, join, summarise, factsOf, jobOf }: Tool<T>) {
  function open(file: string) {
    const parsed: (T | null)[] = [];
    return {
      add(text: string): void {
        // A copy, which does not keep the text alive.
        for (const part of split?.(text) ?? [text])
          if (part === text || is(part)) parsed.push(structuredClone(parse(part)));
      },
      end() {
        const whole = parsed.filter(isPresent);
        const values = join && whole.length > 0 ? [join(whole)] : whole;
        const [first] = values;
        return {
          summary: {
            ...(first !== undefined && summarise(first)),
            ...(values.length > 1 && { outputs: values.length }),
          },
          facts: factsOf ? values.map(factsOf) : [],
          jobs: jobOf ? values.map((value) => jobOf(value, file)) : [],
          damaged: whole.length === 0 || whole.length < parsed.length,
        };
      },
    };
  }
  return {
    name,
    is,
    open,
    isLog: join !== undefined,
    owns: owns instanceof RegExp ? (line: string) => owns.test(line) : owns,
  };
}

export type SavedTool = ReturnType<typeof tool>;

const JSON_LINE = /^\s*(?:["{}]|\[\s*(?:$|["{[\]])|\]|(?:-?[\d.e+-]+|true|false|null),?\s*$)/;
const either = (...patterns: RegExp[]) => new RegExp(patterns.map(({ source }) => source).join('|'));

const gpus = { summarise: summariseNvidiaSmiXml, factsOf: (value: Gpus) => ({ gpus: { value } }) };

/** The first that a file holds names its format. Anything may have been logged through the kernel, so that comes late. */
export const SAVED_TOOLS: SavedTool[] = [
  tool({
    ...gpus,
    name: 'nvidia-smi-xml',
    is: isNvidiaSmiXml,
    owns: /^\s*</,
    split: splitBefore(/<nvidia_smi_log>/),
    parse: parseNvidiaSmiXml,
  }),
  tool({
    name: 'nccl-tests',
    is: isNcclTests,
    owns: /^\s*(?:#|\$ |[\d.]+\s+[\d.]+\s|Rank +\d|\.\. \S+ pid )|NCCL version|Test (?:NCCL|CUDA|failure|timeout)/,
    parse: parseNcclTests,
    summarise: summariseNcclTests,
    factsOf: (value) => ({ ncclTests: { value } }),
  }),
  tool({
    name: 'nvidia-smi-topo',
    is: isNvidiaSmiTopo,
    owns: /^\s*(?:\[4m)?(?:GPU\d|NIC ?\d|mlx\d|(?:NIC )?Legend:|(?:X|SYS|NODE|PHB|PXB|PIX|SOC|NV#) +=)|\s(?:X|NV\d+)\s/,
    split: splitBefore(/^[ \t]{0,20}(?:\[4m)?GPU0[ \t]{1,20}(?:GPU1|NIC0|mlx|CPU)/),
    parse: parseNvidiaSmiTopo,
    summarise: summariseNvidiaSmiTopo,
    factsOf: (value) => ({ gpuTopology: { value } }),
  }),
  tool({
    name: 'nvidia-smi-nvlink',
    is: isNvidiaSmiNvlink,
    owns: /^\s*(?:GPU \d+: |Link \d+[:,] |NVML: Unable to retrieve NVLink)/,
    parse: parseNvidiaSmiNvlink,
    summarise: summariseNvidiaSmiNvlink,
    factsOf: (value) => ({ nvlink: { value } }),
  }),
  tool({
    name: 'dcgmi-diag',
    is: isDcgmiDiag,
    owns: JSON_LINE,
    parse: parseDcgmiDiag,
    summarise: summariseDcgmiDiag,
    factsOf: (value) => ({ dcgm: { value } }),
  }),
  tool({
    name: 'ibstat',
    is: isIbstat,
    owns: /^\s*(?:CA[ :]|Number of ports|(?:Firmware|Hardware) version|(?:Node|System image|Port) GUID|Port \d+:|(?:Physical s|S)tate|Rate|(?:Base|SM) lid|LMC|Capability mask|Link layer|ibpanic|ibwarn)/,
    split: splitIbstat,
    parse: parseIbstat,
    summarise: summariseIbstat,
    factsOf: (value) => ({ ibstat: { value }, ...(!value.truncated && { rdma: { value: portsIn(value) } }) }),
  }),
  tool({
    name: 'perftest',
    is: isPerftest,
    owns: isPerftestLine,
    parse: parsePerftest,
    summarise: summarisePerftest,
    factsOf: (value) => ({ perftest: { value } }),
  }),
  tool({
    name: 'iperf3',
    is: isIperf3,
    owns: JSON_LINE,
    parse: parseIperf3,
    summarise: summariseIperf3,
    factsOf: (value) => ({ iperf3: { value } }),
  }),
  tool({
    name: 'ibnetdiscover',
    is: isIbnetdiscover,
    owns: /^\s*(?:#|\[\d+\]|(?:vendid|devid|sysimgguid|switchguid|caguid|rtguid)=|(?:Switch|Ca|Rt|SW|CA|RT)\s|Chassis|Non-Chassis|ibwarn|src\/)/,
    parse: parseIbnetdiscover,
    summarise: summariseIbnetdiscover,
    factsOf: (value) => ({ ibnetdiscover: { value } }),
  }),
  tool({
    name: 'slurm-topology',
    is: isSlurmTopology,
    owns: /^\s*(?:#|\w+=)/,
    parse: parseSlurmTopology,
    summarise: summariseSlurmTopology,
    factsOf: (value) => ({ slurmTopology: { value } }),
  }),
  tool({
    name: 'kernel-log',
    is: isKernelLog,
    owns: isKernelLine,
    parse: parseKernelLog,
    join: joinKernelLogs,
    summarise: summariseKernelLog,
    factsOf: ({ events }) => ({
      bootLog: {
        value: {
          bootId: null,
          wrapped: false,
          isSaved: true,
          events: events.map((event) => ({ ...event, beforeEnrolment: false })),
        },
      },
    }),
  }),
  tool({
    ...gpus,
    name: 'nvidia-smi-text',
    is: isNvidiaSmiText,
    owns: either(NVSMI_BANNER, /^ *[A-Z\d].{0,80}? : |^ {4,}[A-Z][\w /.()-]{0,60}$|^ *GPU [\dA-Fa-f]{4,8}:/),
    split: splitBefore(new RegExp(`(?<!=)${NVSMI_BANNER.source}`)),
    parse: parseNvidiaSmiText,
  }),
  tool({
    ...gpus,
    name: 'nvidia-smi-table',
    is: isNvidiaSmiTable,
    // An ERR! that is not of a lost GPU is left for a person to read.
    owns: /^ *[+|](?!.*ERR!)|^\w{3} \w{3} [ \d]\d [\d:]{8} \d{4}/,
    split: splitBefore(SMI_TABLE_BANNER),
    parse: parseNvidiaSmiTable,
  }),
  tool({
    name: 'dcgmi-table',
    is: isDcgmiTable,
    owns: /^ *[+|]|^Successfully ran diag/,
    split: splitBefore(DCGMI_HEADING),
    parse: parseDcgmiTable,
    summarise: summariseDcgmiDiag,
    factsOf: (value) => ({ dcgm: { value } }),
  }),
  tool({
    name: 'iperf3-text',
    is: isIperf3Text,
    owns: /^(?:\[ *(?:\d+|SUM|ID)\]|[- ]{9,}$|Connecting to host|Accepted connection|Server listening|Reverse mode|iperf3: |iperf Done)/,
    parse: parseIperf3Text,
    summarise: summariseIperf3,
    factsOf: (value) => ({ iperf3: { value } }),
  }),
  tool({
    name: 'lspci',
    is: isLspci,
    owns: (line) =>
      isLspci(line) || /^(?: ?\t| {4})|^(?:[\da-f]{2,3}: )?(?:[\da-f]{2} ){8}|^(?:pcilib|lspci): /.test(line),
    split: splitBefore(/^(?:0000:)?00:00\.0 Host bridge/),
    parse: parseLspci,
    summarise: summariseLspci,
    factsOf: (value) => ({ lspci: { value } }),
  }),
  tool({
    name: 'gpu-burn',
    is: isGpuBurn,
    owns: /proc'd: |^\s*(?:GPU \d+: |Using compare|Burning for|Run length|Initialized device|Results are|Summary at|Killing proc|Freed memory|Uninitted|done$|Tested \d)/,
    parse: parseGpuBurn,
    summarise: (burn) => burn,
    factsOf: (value) => ({ gpuBurn: { value } }),
  }),
  tool({
    name: 'nvbandwidth',
    is: isNvbandwidth,
    owns: either(
      JSON_LINE,
      /^\s*(?:\d+\s|\d+$|(?:nvbandwidth|CUDA \w+|Driver) Version|Built from|(?:Device|Process) \d|Running |Waived|mem(?:cpy|ory) |SUM |COEFF|NOTE:|Performance can|Invalid value|Current offset)|in expression/,
    ),
    parse: parseNvbandwidth,
    summarise: summariseNvbandwidth,
    factsOf: (value) => ({ nvbandwidth: { value } }),
  }),
  tool({
    name: 'p2p-test',
    is: isP2pTest,
    owns: /P2P|^\s*(?:\d+\s+[\d.]+|D\\D|[CG]PU +0|Device[:=]|So you can see|NOTE:|Cuda failure)/,
    split: splitBefore(P2P_BANNER),
    parse: parseP2pTest,
    summarise: summariseP2pTest,
    factsOf: (value) => ({ p2pTest: { value } }),
  }),
  tool({
    name: 'gpugate',
    is: isVerdicts,
    owns: JSON_LINE,
    parse: parseVerdicts,
    summarise: summariseVerdicts,
    factsOf: (value) => ({ verdicts: { value } }),
  }),
  tool({
    name: 'nccl-ras',
    is: isRas,
    owns: either(
      JSON_LINE,
      /^(?: +\S|=+$|#\d|\(total\)|Group +Comms|NCCL version|CUDA runtime|Job summary|Communicators|Errors$|Warnings$|The outlier|[A-Z]{2,10}$|SERVER PROTOCOL)/,
    ),
    parse: parseRas,
    summarise: summariseRas,
    jobOf: evidenceOfRas,
  }),
  tool({
    name: 'flight-recorder',
    is: isFlightJson,
    owns: JSON_LINE,
    parse: parseFlightJson,
    summarise: (record) => record,
    jobOf: evidenceOfFlight,
  }),
];

/** Words of some tool above, whatever labels its lines have. A stretch of a long job log without any is not parsed. */
export const TOOL_SIGN =
  /NVRM: |Xid \(|kernel: |\d\.\d{6}\] |nvidia_smi_log|NVSMI LOG|NVIDIA-SMI |device handle|GPU0[ \t]|Link \d+: |DCGM |\| Diagnostic |Physical state|#bytes|Out of bounds|# nThread|bits.per.second|bits\/sec|LnkSta:|proc'd: |nvbandwidth|P2P=Enabled|Communicators|communicators_count|"unmeasured"/;
