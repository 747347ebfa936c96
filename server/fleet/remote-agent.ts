import { type ChannelCredentials, type ServiceError, status, type VerifyOptions } from '@grpc/grpc-js';
import pLimit, { type LimitFunction } from 'p-limit';
import { type Address, formatAddress } from '../../shared/address.ts';
import { AGENT_ERROR_CODES, type Agent, AgentError, type AgentErrorReason } from '../../shared/agent-api.ts';
import { AgentServiceClient, type DescribeResponse, type RunPeerResponse } from '../../shared/gen/gpugate/v1/agent.ts';
import type { Fact } from '../../shared/gen/gpugate/v1/fact.ts';
import { oneLine } from '../../shared/text.ts';
import type { KeyAndCertificate } from '../auth/authority.ts';
import { ask, type Call, causeIn, channelOptionsFor, credentialsOf, isServiceError } from './channel.ts';
import { streamHeartbeats } from './heartbeats.ts';

/** A thousand handshakes at once stall the event loop until all of them time out. */
const MAX_DIALS = 32;
const DIAL_DEADLINE_MS = 10_000;
const SHORT_DEADLINE_MS = 30_000;
/** Above the agent's own deadlines for probes and for starting workers. */
const LONG_DEADLINE_MS = 300_000;

export interface RemoteAgent extends Agent {
  /** Whether it has been dialled, and not lost since. */
  isConnected(): boolean;
  close(): void;
}

export type Dialler = (name: string, address: Address) => RemoteAgent;

export function createDialler(caPem: string, client: KeyAndCertificate, verify?: VerifyOptions, slackMs = 0): Dialler {
  const shared = credentialsOf(caPem, client, verify);
  const limit = pLimit(MAX_DIALS);
  return (name, address) => connect(name, formatAddress(address), shared, limit, slackMs);
}

type AgentCall<T> = Call<AgentServiceClient, T>;

const keyOf = ({ lease, peerId }: { lease?: { holder: string }; peerId: string }) => `${lease?.holder} ${peerId}`;

function connect(
  name: string,
  target: string,
  tls: ChannelCredentials,
  limit: LimitFunction,
  slackMs: number,
): RemoteAgent {
  let connection: Promise<AgentServiceClient> | null = null;
  let closed = false;
  /** For each running peer, by its id: tells its stream that the result is due. */
  const running = new Map<string, () => void>();

  function hangUp(ending = connection): void {
    if (connection === ending) connection = null;
    ending?.then((client) => client.close()).catch(() => {});
  }

  const send = <T>(client: AgentServiceClient, deadlineMs: number, call: AgentCall<T>): Promise<T> =>
    ask(client, deadlineMs && deadlineMs + slackMs, call).catch((error: unknown) => {
      throw isServiceError(error) ? toAgentError(error, target) : error;
    });

  async function dial(): Promise<AgentServiceClient> {
    if (closed) throw new AgentError('unreachable', `the agent at ${target} has been replaced or removed`);
    const client = new AgentServiceClient(target, tls, channelOptionsFor(name, slackMs));
    try {
      const description = await send<DescribeResponse>(client, DIAL_DEADLINE_MS, (c, ...rest) =>
        c.describe({}, ...rest),
      );
      if (description.name !== name)
        throw new AgentError('unreachable', `the agent at ${target} is ${oneLine(description.name)}`);
      return client;
    } catch (error) {
      client.close();
      throw error;
    }
  }

  async function invoke<T>(deadlineMs: number, call: AgentCall<T>): Promise<T> {
    connection ??= limit(dial);
    const used = connection;
    try {
      return await send(await used, deadlineMs, call);
    } catch (error) {
      if (!(error instanceof AgentError) || error.reason === 'unreachable') hangUp(used);
      throw error;
    }
  }

  const perform = (call: AgentCall<unknown>) => invoke(SHORT_DEADLINE_MS, call).then(() => {});

  return {
    describe: () => invoke(SHORT_DEADLINE_MS, (client, ...rest) => client.describe({}, ...rest)),
    probe: (request) => invoke(LONG_DEADLINE_MS, (client, ...rest) => client.probe(request, ...rest)),
    acquireLease: (request) => perform((client, ...rest) => client.acquireLease(request, ...rest)),
    renewLease: (request) => perform((client, ...rest) => client.renewLease(request, ...rest)),
    releaseLease: (request) => perform((client, ...rest) => client.releaseLease(request, ...rest)),
    preparePeer: (request) => invoke(LONG_DEADLINE_MS, (client, ...rest) => client.preparePeer(request, ...rest)),
    async cancelPeer(request) {
      await perform((client, ...rest) => client.cancelPeer(request, ...rest));
      running.get(keyOf(request))?.();
    },

    async runPeer(request, onProgress) {
      const fact = await invoke<Fact | undefined>(0, (client, _metadata, _options, done) => {
        const stream = client.runPeer(request);
        // The agent's deadline starts again at each step, and so does this one, which only backs it up.
        const giveUpIn = (delayMs: number) => setTimeout(() => stream.cancel(), delayMs + SHORT_DEADLINE_MS + slackMs);
        let watchdog = giveUpIn(request.deadlineMs);
        // A result that crosses its own cancel can fail to arrive, and must not be awaited for the whole deadline.
        running.set(keyOf(request), () => {
          clearTimeout(watchdog);
          watchdog = giveUpIn(0);
        });
        let result: Fact | undefined;
        stream.on('data', ({ event }: RunPeerResponse) => {
          watchdog.refresh();
          if (event?.$case === 'progress') onProgress(event.progress);
          else result = event?.fact;
        });
        stream.on('status', () => {
          clearTimeout(watchdog);
          running.delete(keyOf(request));
        });
        stream.on('error', (error: ServiceError) => done(error, undefined));
        stream.on('end', () => done(null, result));
      });
      if (!fact) throw new AgentError('internal', 'the agent ended the benchmark without a result');
      return fact;
    },

    setGate: (request) => perform((client, ...rest) => client.setGate(request, ...rest)),
    markRepair: () => perform((client, ...rest) => client.markRepair({}, ...rest)),
    drain: (request) => invoke(SHORT_DEADLINE_MS, (client, ...rest) => client.drain(request, ...rest)),
    undrain: (request) => perform((client, ...rest) => client.undrain(request, ...rest)),

    watch: (onHeartbeat, signal) =>
      invoke<void>(0, (client, _metadata, _options, done) => streamHeartbeats(client, onHeartbeat, signal, done)),

    isConnected: () => connection !== null,
    close() {
      closed = true;
      hangUp();
    },
  };
}

const AGENT_REASONS: AgentErrorReason[] = ['invalid', 'busy', 'lease-lost', 'internal'];

function toAgentError({ code, details }: ServiceError, target: string): AgentError {
  const reason = AGENT_REASONS.find((each) => AGENT_ERROR_CODES[each] === code);
  if (reason) return new AgentError(reason, oneLine(details));
  if (code === status.UNIMPLEMENTED) return new AgentError('invalid', 'the agent is too old for this; upgrade it');
  const timedOut = code === status.DEADLINE_EXCEEDED || code === status.CANCELLED;
  const cause = timedOut
    ? 'it did not answer in time'
    : /ECONNREFUSED/.test(details)
      ? 'nothing is listening there'
      : causeIn(details);
  return new AgentError('unreachable', `cannot reach the agent at ${target}: ${oneLine(cause)}`);
}
