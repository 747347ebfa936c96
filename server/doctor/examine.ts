import { status } from '@grpc/grpc-js';
import { formatAddress } from '../../shared/address.ts';
import { type Clock, within } from '../../shared/clock.ts';
import type { DoctorProblem } from '../../shared/doctor.ts';
import { messageOf } from '../../shared/errors.ts';
import { openFacts } from '../../shared/facts/envelope.ts';
import type {
  GreetResponse,
  OpenPortResponse,
  TryHooksResponse,
  TryPortResponse,
} from '../../shared/gen/gpugate/v1/doctor.ts';
import { mismatchBetween, RELEASE } from '../../shared/protocol.ts';
import { VERSION } from '../../shared/version.ts';
import { causeIn, isServiceError } from '../fleet/channel.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Cluster } from '../schedulers/kubernetes/cluster.ts';
import { type ClockReading, clockProblemsOf } from './clocks.ts';
import type { DoctorConnection, DoctorDialler } from './connection.ts';
import { clusterProblemsOf, podProblemsOf } from './kubernetes.ts';
import { type PortTrial, portPairsOf, portProblemsOf } from './ports.ts';
import { problem } from './problems.ts';
import { hookProblemsOf, SOFTWARE_FACTS, softwareProblemsOf } from './software.ts';

const CALL_DEADLINE_MS = 8000;
const HOOKS_DEADLINE_MS = 25_000;
/** With the greeting, inside a client's minute. */
const PROBE_DEADLINE_MS = 38_000;
const LEAST_FOR_PORTS = 3;

export interface ExamineOptions {
  fleet: Fleet;
  dial: DoctorDialler;
  cluster?: Cluster;
  clock: Clock;
}

/** What would spoil a run on these nodes, or leaves them unguarded. It takes no lease, and changes no verdict. */
export async function examine(
  nodes: readonly string[],
  { fleet, dial, cluster, clock }: ExamineOptions,
): Promise<DoctorProblem[]> {
  const problems: DoctorProblem[] = [];
  const clocks: ClockReading[] = [];
  const partners =
    nodes.length >= LEAST_FOR_PORTS
      ? []
      : fleet
          .names()
          .filter((name) => !nodes.includes(name))
          .slice(0, 2);
  const connections = [...nodes, ...partners].map(dial);

  async function greet(connection: DoctorConnection): Promise<DoctorConnection[]> {
    const ask = () => connection.ask<GreetResponse>(CALL_DEADLINE_MS, (client, ...rest) => client.greet({}, ...rest));
    const { node } = connection;
    try {
      // The first call pays for the handshake.
      await ask();
      const sentMs = clock.nowMs();
      const { nowMs, ...release } = await ask();
      const doubtMs = (clock.nowMs() - sentMs) / 2;
      clocks.push({ node, aheadMs: nowMs - sentMs - doubtMs, doubtMs });
      const mismatch = mismatchBetween(release, RELEASE);
      if (mismatch) problems.push(problem.fail(node, 'agent.version', mismatch));
      else if (release.version !== VERSION)
        problems.push(
          problem.warn(node, 'agent.version', `its agent is ${release.version}, and the server ${VERSION}`),
        );
      return [connection];
    } catch (error) {
      problems.push(ailmentOfCall(connection, error));
      return [];
    }
  }

  async function inspect(connection: DoctorConnection): Promise<void> {
    const { node } = connection;
    const probing = fleet.agentOf(node).probe({ kinds: SOFTWARE_FACTS });
    const [probed, hooks] = await Promise.all([
      within(clock, PROBE_DEADLINE_MS, probing, () => null),
      connection.ask<TryHooksResponse>(HOOKS_DEADLINE_MS, (client, ...rest) => client.tryHooks({}, ...rest)),
    ]);
    const facts = openFacts(probed?.facts ?? []);
    if (!probed) problems.push(problem.fail(node, 'agent.slow', `its probes took over ${PROBE_DEADLINE_MS / 1000} s`));
    const software = cluster ? podProblemsOf(node, facts, cluster) : softwareProblemsOf(node, facts);
    problems.push(...software, ...hookProblemsOf(node, hooks, facts));
  }

  try {
    const answering = (await Promise.all(connections.map(greet))).flat();
    const inspections = answering
      .filter(({ node }) => !partners.includes(node))
      .map((each) => inspect(each).catch((error: unknown) => problems.push(ailmentOfCall(each, error))));
    const [trials, ofCluster = []] = await Promise.all([
      tryPorts(answering),
      cluster && clusterProblemsOf(cluster),
      ...inspections,
    ]);
    return [...problems, ...ofCluster, ...clockProblemsOf(clocks), ...portProblemsOf(trials)].filter(
      ({ node }) => node === null || !partners.includes(node),
    );
  } finally {
    for (const { close } of connections) close();
  }
}

/** A trial that an agent could not carry out says nothing of the network, and is left out. */
async function tryPorts(connections: readonly DoctorConnection[]): Promise<PortTrial[]> {
  const opened = await Promise.all(
    connections.map((each) =>
      each
        .ask<OpenPortResponse>(CALL_DEADLINE_MS, (client, ...rest) => client.openPort({}, ...rest))
        .then(
          ({ port }) => [{ ...each, port }],
          () => [],
        ),
    ),
  );
  const trials = portPairsOf(opened.flat()).map(([from, { node: to, address, port }]) =>
    from
      .ask<TryPortResponse>(CALL_DEADLINE_MS, (client, ...rest) =>
        client.tryPort({ host: address.host, port }, ...rest),
      )
      .then(
        ({ failure }) => [{ from: from.node, to, failure: failure || null }],
        () => [],
      ),
  );
  return (await Promise.all(trials)).flat();
}

function ailmentOfCall({ node, address }: DoctorConnection, error: unknown): DoctorProblem {
  if (isServiceError(error) && error.code === status.UNIMPLEMENTED)
    return problem.warn(node, 'agent.version', 'its agent is of an earlier release, which cannot be examined');
  const cause = causeIn(messageOf(error));
  return /certificate (has expired|is not yet valid)/.test(cause)
    ? problem.fail(node, 'agent.certificate', "by the server's clock, its certificate is out of date", cause)
    : problem.fail(
        node,
        'agent.unreachable',
        'the server cannot reach its agent',
        `${formatAddress(address)}: ${cause}`,
      );
}
