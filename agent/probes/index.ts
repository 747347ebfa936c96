import { messageOf } from '../../shared/errors.ts';
import { sealFact } from '../../shared/facts/envelope.ts';
import type { FactKind } from '../../shared/facts/index.ts';
import type { Fact } from '../../shared/gen/gpugate/v1/fact.ts';
import type { AgentConfig } from '../config.ts';
import type { Host } from '../host/host.ts';
import { probeGpus } from './gpus.ts';
import { probePci } from './pci.ts';
import { createReader, type Probe } from './probe.ts';
import { probeRdma } from './rdma.ts';

function row<K extends FactKind>(kind: K, probe: Probe<K>) {
  return {
    kind,
    async run(host: Host, config: AgentConfig): Promise<Fact> {
      const reader = createReader(host, config);
      const observed = await probe(reader).catch((error: unknown) => ({
        error: { cause: 'unreadable' as const, message: `the ${kind} probe broke: ${messageOf(error)}` },
      }));
      return sealFact(kind, observed, reader.raw());
    },
  };
}

export const PROBES = [row('gpus', probeGpus), row('pci', probePci), row('rdma', probeRdma)];

/** Runs the probes side by side. No kinds means all of them. */
export function runProbes(host: Host, config: AgentConfig, kinds: readonly string[]): Promise<Fact[]> {
  const wanted = PROBES.filter(({ kind }) => kinds.length === 0 || kinds.includes(kind));
  return Promise.all(wanted.map((probe) => probe.run(host, config)));
}
