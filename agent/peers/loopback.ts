import { z } from 'zod';
import { sealFact } from '../../shared/facts/envelope.ts';
import type { FactValue, Observed } from '../../shared/facts/index.ts';
import type { RdmaLink } from '../../shared/facts/links.ts';
import type { LoopbackSpec } from '../../shared/gen/gpugate/v1/peer.ts';
import type { CommandLine } from '../probes/probe.ts';
import { transcriptOf } from '../probes/probe.ts';
import type { PeerContext, Prepared } from './peer.ts';
import { readyToRun, validated } from './peer.ts';
import type { PlannedTest } from './perftest.ts';
import { calibrationTroubleIn, planTests, portSpecSchema, runClients } from './perftest.ts';

const specSchema = z.object({ ports: z.array(portSpecSchema).min(1).max(64) });

/** Each port writes to itself, which tests the adapter and its PCIe path without the cable. Ports take turns, since they share PCIe switches. */
export async function prepareLoopback(wireSpec: LoopbackSpec, context: PeerContext): Promise<Prepared> {
  const { ports } = validated(specSchema, wireSpec);
  const { host } = context;
  await context.workers.clear();

  return readyToRun(async (_rendezvous, deadlineMs, onProgress) => {
    const raw: string[] = [];
    const done: FactValue<'rdmaLoopback'>['ports'] = [];

    async function run({ name, lineFor }: PlannedTest): Promise<Observed<RdmaLink>> {
      const over = new AbortController();
      const signal = AbortSignal.any([context.signal, over.signal]);
      const commandOf = ([program, ...args]: CommandLine) => ({ program, args, deadlineMs, signal });
      const server = await host.startListener((port) => commandOf(lineFor(port)));
      if (server.error) return server;
      const observed = await runClients(
        [{ name, lineFor }],
        { host: '127.0.0.1', ports: [server.value.port] },
        async (line) => {
          const result = await host.run(commandOf(line));
          raw.push(transcriptOf(line, result));
          return result;
        },
      );
      over.abort();
      const error = calibrationTroubleIn(await server.value.result);
      return error ? { error } : observed;
    }

    for (const spec of ports) {
      const tests: RdmaLink['tests'] = [];
      for (const test of await planTests(spec, ['write'], context)) {
        const { value, error } = await run(test);
        if (error) return sealFact('rdmaLoopback', { error }, raw.join(''));
        tests.push(...value.tests);
        onProgress({ stepsDone: done.length, stepsTotal: ports.length });
      }
      done.push({ port: spec.port, tests });
    }
    return sealFact('rdmaLoopback', { value: { ports: done } }, raw.join(''));
  });
}
