import { z } from 'zod';
import { AgentError } from '../../shared/agent-api.ts';
import { isPresent } from '../../shared/collections.ts';
import { sealFact } from '../../shared/facts/envelope.ts';
import type { FactError, FactKind, FactValue, Observed } from '../../shared/facts/index.ts';
import { tryParseJson } from '../../shared/formats/json.ts';
import type { CommandResult } from '../host/host.ts';
import { type CommandLine, transcriptOf } from '../probes/probe.ts';
import type { PeerContext, Prepared } from './peer.ts';
import { beating, readyToRun } from './peer.ts';

// What iperf3 and perftest share: one member starts a server for each test, and the other runs the clients in turn.

/** Listeners wait for a partner that may be slow to prepare, and through the tests before theirs. */
const LISTENER_DEADLINE_MS = 600_000;

export const hostSchema = z.string().regex(/^[\w:][\w.:-]{0,252}$/);
const meetingSchema = z.object({ host: hostSchema, ports: z.array(z.int().min(1).max(65_535)).max(8) });
export type Meeting = z.infer<typeof meetingSchema>;

/** Runs one of a client's tools. */
export type RunTool = (line: CommandLine) => Promise<CommandResult>;

export async function prepareListener<K extends FactKind>(
  context: PeerContext,
  fact: { kind: K; valueAtEnd(): Promise<FactValue<K>>; ownTroubleIn?(result: CommandResult): FactError | null },
  ownHost: string,
  servers: ((port: number) => CommandLine)[],
): Promise<Prepared> {
  const { host, signal } = context;
  const started: { line: CommandLine; port: number; result: Promise<CommandResult> }[] = [];
  for (const lineFor of servers) {
    const { value, error } = await host.startListener((port) => {
      const [program, ...args] = lineFor(port);
      return { program, args, deadlineMs: LISTENER_DEADLINE_MS, signal };
    });
    if (error) return { failure: await sealFact(fact.kind, { error }, error.message) };
    started.push({ line: lineFor(value.port), ...value });
  }

  const meeting: Meeting = { host: ownHost, ports: started.map(({ port }) => port) };
  return {
    peer: {
      rendezvous: Buffer.from(JSON.stringify(meeting)),
      // The server cancels this once the other member is done.
      async run(_rendezvous, deadlineMs, onProgress) {
        const ended = await beating(
          context,
          deadlineMs,
          onProgress,
          Promise.all(started.map(async ({ line, result }) => ({ line, result: await result }))),
        );
        const error = ended.map(({ result }) => fact.ownTroubleIn?.(result)).find(isPresent);
        const raw = ended.map(({ line, result }) => transcriptOf(line, result)).join('');
        return sealFact(fact.kind, error ? { error } : { value: await fact.valueAtEnd() }, raw);
      },
    },
  };
}

export function prepareClient<K extends FactKind>(
  { host, signal }: PeerContext,
  kind: K,
  measure: (meeting: Meeting, runTool: RunTool) => Promise<Observed<FactValue<K>>>,
): Prepared {
  return readyToRun(async (rendezvous, deadlineMs, onProgress) => {
    const meeting = meetingSchema.safeParse(tryParseJson(rendezvous.toString())).data;
    if (!meeting) throw new AgentError('invalid', 'the rendezvous names no listener');
    const raw: string[] = [];
    const observed = await measure(meeting, async (line) => {
      const result = await host.run({ program: line[0], args: line.slice(1), deadlineMs, signal });
      raw.push(transcriptOf(line, result));
      onProgress({ stepsDone: raw.length, stepsTotal: raw.length + 1 });
      return result;
    });
    return sealFact(kind, observed, raw.join(''));
  });
}
