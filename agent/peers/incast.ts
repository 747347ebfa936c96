import { z } from 'zod';
import { range } from '../../shared/collections.ts';
import type { IncastSpec } from '../../shared/gen/gpugate/v1/peer.ts';
import { readRoceInterfaces } from '../probes/fabric.ts';
import { createReader } from '../probes/probe.ts';
import { readCounters } from '../probes/rdma.ts';
import type { PeerContext, Prepared } from './peer.ts';
import { validated } from './peer.ts';
import { planTests, portSpecSchema, runClients } from './perftest.ts';
import { listenForPerftest } from './rdma.ts';
import { prepareClient } from './tool-pair.ts';

const specSchema = z.object({ rdma: portSpecSchema, senders: z.int().min(1).max(8), senderIndex: z.int() });

/** One member's part in a many-to-one test. Each reads its own port's counters before and after. */
export async function prepareIncast(wireSpec: IncastSpec, context: PeerContext): Promise<Prepared> {
  const { rdma, senders, senderIndex } = validated(specSchema, wireSpec);
  const tests = await planTests(rdma, ['write'], context);
  const before = await countersOf(rdma.port, context);
  async function rises(): Promise<Record<string, number>> {
    const after = await countersOf(rdma.port, context);
    return Object.fromEntries(
      [...after].flatMap(([name, count]) => {
        const start = before.get(name);
        return start === undefined || count < start ? [] : [[name, Number(count - start)]];
      }),
    );
  }

  if (rdma.listens)
    return listenForPerftest(
      context,
      range(senders).flatMap(() => tests),
      async () => ({ tests: [], rises: await rises() }),
    );
  return prepareClient(context, 'rdmaLink', async ({ host, ports }, runTool) => {
    const { value, error } = await runClients(tests, { host, ports: ports.slice(senderIndex) }, runTool);
    return error ? { error } : { value: { ...value, rises: await rises() } };
  });
}

/** The port's own counters, and its interface's. A bond's members add up. */
async function countersOf(name: string, context: PeerContext): Promise<Map<string, bigint>> {
  const reader = createReader({
    ...context,
    logAtEnrolment: null,
    resultOf: (probe) => probe(reader),
    processTable: async () => null,
  });
  const [device, number] = name.split(':');
  const text = (file: string) => reader.text(`/sys/class/infiniband/${device}/ports/${number}/${file}`);
  const [own, interfaces] = await Promise.all([
    readCounters(text),
    text('gid_attrs/ndevs/0').then((netdev) => readRoceInterfaces(reader, name, netdev)),
  ]);
  const totals = new Map<string, bigint>();
  for (const [counter, count] of [own, ...interfaces.map(({ counters }) => counters ?? {})].flatMap((each) =>
    Object.entries(each),
  ))
    totals.set(counter, (totals.get(counter) ?? 0n) + BigInt(count));
  return totals;
}
