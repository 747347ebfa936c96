import { readdirSync, readFileSync } from 'node:fs';
import type { ZodType } from 'zod';
import { dcgmiDiagSchema } from '../../../shared/facts/dcgmi-diag.ts';
import { ethtoolStatsSchema, mlnxQosSchema, mlxlinkSchema } from '../../../shared/facts/fabric.ts';
import { gpuTopologySchema } from '../../../shared/facts/gpu-topology.ts';
import { gpusSchema } from '../../../shared/facts/gpus.ts';
import { ibnetdiscoverSchema } from '../../../shared/facts/ibnetdiscover.ts';
import { ibstatSchema } from '../../../shared/facts/ibstat.ts';
import { ibvDevinfoSchema } from '../../../shared/facts/ibv-devinfo.ts';
import { ipAddrSchema, ipRouteSchema } from '../../../shared/facts/ip.ts';
import { iperf3Schema } from '../../../shared/facts/iperf3.ts';
import { kernelLogSchema } from '../../../shared/facts/kernel-log.ts';
import { ncclLogSchema } from '../../../shared/facts/nccl.ts';
import { ncclTestsSchema } from '../../../shared/facts/nccl-tests.ts';
import { nvlinkSchema } from '../../../shared/facts/nvlink.ts';
import { perftestSchema } from '../../../shared/facts/perftest.ts';
import { slurmTopologySchema } from '../../../shared/facts/slurm-topology.ts';
import { isDcgmiDiag, parseDcgmiDiag, summariseDcgmiDiag } from '../../../shared/formats/dcgmi-diag.ts';
import { parseEthtoolStats } from '../../../shared/formats/ethtool-stats.ts';
import { isIbnetdiscover, parseIbnetdiscover, summariseIbnetdiscover } from '../../../shared/formats/ibnetdiscover.ts';
import { isIbstat, parseIbstat, summariseIbstat } from '../../../shared/formats/ibstat.ts';
import { parseIbvDevinfo } from '../../../shared/formats/ibv-devinfo.ts';
import { parseIpAddr, parseIpRoute } from '../../../shared/formats/ip.ts';
import { isIperf3, parseIperf3, summariseIperf3 } from '../../../shared/formats/iperf3.ts';
import { isKernelLog, parseKernelLog, summariseKernelLog } from '../../../shared/formats/kernel-log.ts';
import { parseMlnxQos } from '../../../shared/formats/mlnx-qos.ts';
import { parseMlxlink } from '../../../shared/formats/mlxlink.ts';
import { parseNcclLog } from '../../../shared/formats/nccl-log.ts';
import { isNcclTests, parseNcclTests, summariseNcclTests } from '../../../shared/formats/nccl-tests.ts';
import {
  isNvidiaSmiNvlink,
  parseNvidiaSmiNvlink,
  summariseNvidiaSmiNvlink,
} from '../../../shared/formats/nvidia-smi-nvlink.ts';
import {
  isNvidiaSmiTopo,
  parseNvidiaSmiTopo,
  summariseNvidiaSmiTopo,
} from '../../../shared/formats/nvidia-smi-topo.ts';
import { parseNvidiaSmiXml } from '../../../shared/formats/nvidia-smi-xml.ts';
import { isPerftest, parsePerftest, summarisePerftest } from '../../../shared/formats/perftest.ts';
import { isSlurmTopology, parseSlurmTopology, summariseSlurmTopology } from '../../../shared/formats/slurm-topology.ts';

const FIXTURES = new URL('../../fixtures/formats/', import.meta.url);

export const fixture = (path: string): string => readFileSync(new URL(path, FIXTURES), 'utf8');

export const fixturesOf = (folder: string): string[] =>
  readdirSync(new URL(folder, FIXTURES)).map((name) => `${folder}/${name}`);

function format<Fact>(
  name: string,
  schema: ZodType<Fact>,
  is: (text: string) => boolean,
  parse: (text: string) => Fact | null,
  summarise: (fact: Fact) => object,
) {
  const summaryOf = (text: string) => {
    const fact = parse(text);
    return fact === null ? null : summarise(fact);
  };
  return { name, schema, is, parse, summaryOf };
}

/** The formats that are detected in a saved file. */
export const FORMATS = [
  format('nccl-tests', ncclTestsSchema, isNcclTests, parseNcclTests, summariseNcclTests),
  format('nvidia-smi-topo', gpuTopologySchema, isNvidiaSmiTopo, parseNvidiaSmiTopo, summariseNvidiaSmiTopo),
  format('nvidia-smi-nvlink', nvlinkSchema, isNvidiaSmiNvlink, parseNvidiaSmiNvlink, summariseNvidiaSmiNvlink),
  format('dcgmi-diag', dcgmiDiagSchema, isDcgmiDiag, parseDcgmiDiag, summariseDcgmiDiag),
  format('ibstat', ibstatSchema, isIbstat, parseIbstat, summariseIbstat),
  format('perftest', perftestSchema, isPerftest, parsePerftest, summarisePerftest),
  format('iperf3', iperf3Schema, isIperf3, parseIperf3, summariseIperf3),
  format('ibnetdiscover', ibnetdiscoverSchema, isIbnetdiscover, parseIbnetdiscover, summariseIbnetdiscover),
  format('slurm-topology', slurmTopologySchema, isSlurmTopology, parseSlurmTopology, summariseSlurmTopology),
  format('kernel-log', kernelLogSchema, isKernelLog, parseKernelLog, summariseKernelLog),
];

export const PARSERS = [
  ...FORMATS,
  { name: 'other', schema: gpusSchema, parse: parseNvidiaSmiXml },
  { name: 'other', schema: ncclLogSchema, parse: parseNcclLog },
  { name: 'mlxlink', schema: mlxlinkSchema, parse: parseMlxlink },
  { name: 'mlnx-qos', schema: mlnxQosSchema, parse: parseMlnxQos },
  { name: 'ibv-devinfo', schema: ibvDevinfoSchema, parse: parseIbvDevinfo },
  { name: 'ethtool-stats', schema: ethtoolStatsSchema, parse: parseEthtoolStats },
  { name: 'ip-addr', schema: ipAddrSchema, parse: parseIpAddr },
  { name: 'ip-route', schema: ipRouteSchema, parse: parseIpRoute },
];

export const detected = (text: string): string[] => FORMATS.filter(({ is }) => is(text)).map(({ name }) => name);
