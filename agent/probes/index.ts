import { messageOf } from '../../shared/errors.ts';
import { sealFact } from '../../shared/facts/envelope.ts';
import type { FactKind, FactValue, Observed } from '../../shared/facts/index.ts';
import type { Fact } from '../../shared/gen/gpugate/v1/fact.ts';
import { probeBootLog } from './boot-log.ts';
import { probeCables, probeLldp, probeRoce, probeSharp, probeVerbs } from './fabric.ts';
import { probeFabricManager, probeGpus, probeGpuTopology, probeImex, probeNvlink } from './gpus.ts';
import { probeHost, probeInterfaces, probeRoutes } from './host.ts';
import { probeJobProcesses, probeRas } from './job.ts';
import { probeMounts } from './mounts.ts';
import { probePci } from './pci.ts';
import { createReader, type Probe, type ProbeContext } from './probe.ts';
import { readProcessTable } from './process-table.ts';
import { probeProcesses } from './processes.ts';
import { probeRdma } from './rdma.ts';
import { probeContainer, probeKubernetes, probeSiteChecks, probeSlurm } from './readiness.ts';
import { probeCublas, probeDevices, probeNcclSetup, probeTools } from './software.ts';
import { probeSwitchPorts } from './switch-ports.ts';

type Observe = <K extends FactKind>(probe: Probe<K>) => Promise<{ observed: Observed<FactValue<K>>; raw: string }>;

/** A probe that is `onRequest` is slow, or asks something beyond the node, so it runs only where a profile needs it. */
function row<K extends FactKind>(kind: K, probe: Probe<K>, when: 'always' | 'onRequest' = 'always') {
  const run = (observe: Observe): Promise<Fact> =>
    observe(probe).then(({ observed, raw }) => sealFact(kind, observed, raw));
  return { kind, when, run };
}

export const PROBES = [
  row('gpus', probeGpus),
  row('nvlink', probeNvlink),
  row('gpuTopology', probeGpuTopology),
  row('fabricManager', probeFabricManager),
  row('pci', probePci),
  row('bootLog', probeBootLog),
  row('rdma', probeRdma),
  row('verbs', probeVerbs),
  row('roce', probeRoce),
  row('lldp', probeLldp),
  row('cables', probeCables),
  row('host', probeHost),
  row('processes', probeProcesses),
  row('interfaces', probeInterfaces),
  row('routes', probeRoutes),
  row('ncclSetup', probeNcclSetup),
  row('siteChecks', probeSiteChecks),
  row('tools', probeTools),
  row('cublas', probeCublas, 'onRequest'),
  row('devices', probeDevices, 'onRequest'),
  row('imex', probeImex, 'onRequest'),
  row('mounts', probeMounts, 'onRequest'),
  row('sharp', probeSharp, 'onRequest'),
  row('switchPorts', probeSwitchPorts, 'onRequest'),
  row('jobProcesses', probeJobProcesses, 'onRequest'),
  row('ras', probeRas, 'onRequest'),
  row('container', probeContainer, 'onRequest'),
  row('slurm', probeSlurm, 'onRequest'),
  row('kubernetes', probeKubernetes, 'onRequest'),
];

/** Runs the probes side by side, each at most once. No kinds means all that need no request. */
export function runProbes(
  node: Omit<ProbeContext, 'resultOf' | 'processTable'>,
  kinds: readonly string[],
): Promise<Fact[]> {
  const started = new Map<unknown, unknown>();
  function once<T>(key: unknown, start: () => T): T {
    if (!started.has(key)) started.set(key, start());
    return started.get(key) as T;
  }

  const observe: Observe = (probe) =>
    once(probe, async () => {
      const reader = createReader(context);
      const observed = await probe(reader).catch((error: unknown) => ({
        error: { cause: 'unreadable' as const, message: `a probe broke: ${messageOf(error)}` },
      }));
      return { observed, raw: reader.raw() };
    });
  const context: ProbeContext = {
    ...node,
    resultOf: async (probe) => (await observe(probe)).observed,
    processTable: () => once(readProcessTable, () => readProcessTable(node.host.files)),
  };

  const wanted = PROBES.filter(({ kind, when }) => (kinds.length === 0 ? when === 'always' : kinds.includes(kind)));
  return Promise.all(wanted.map(({ run }) => run(observe)));
}
