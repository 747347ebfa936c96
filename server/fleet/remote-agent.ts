import {
  type CallOptions,
  type ChannelCredentials,
  credentials,
  Metadata,
  type ServiceError,
  status,
  type VerifyOptions,
} from '@grpc/grpc-js';
import { type Address, formatAddress } from '../../shared/address.ts';
import {
  AGENT_ERROR_CODES,
  type Agent,
  AgentError,
  type AgentErrorReason,
  MAX_MESSAGE_BYTES,
} from '../../shared/agent-api.ts';
import { createLimiter } from '../../shared/concurrency.ts';
import { agentTlsName } from '../../shared/enrolment.ts';
import { messageOf } from '../../shared/errors.ts';
import { AgentServiceClient, type DescribeResponse, type RunPeerResponse } from '../../shared/gen/gpugate/v1/agent.ts';
import type { Fact } from '../../shared/gen/gpugate/v1/fact.ts';
import { oneLine } from '../../shared/text.ts';
import type { KeyAndCertificate } from './authority.ts';

/** A thousand handshakes at once stall the event loop until all of them time out. */
const MAX_DIALS = 32;
const DIAL_DEADLINE_MS = 10_000;
const SHORT_DEADLINE_MS = 30_000;
/** Above the agent's own deadlines for probes and for starting workers. */
const LONG_DEADLINE_MS = 300_000;

const CHANNEL_OPTIONS = {
  'grpc.max_receive_message_length': MAX_MESSAGE_BYTES,
  // Notices a frozen or cut-off agent in mid-benchmark.
  'grpc.keepalive_time_ms': 15_000,
  'grpc.keepalive_timeout_ms': 20_000,
  // So that a new client really dials, and does not inherit another's back-off.
  'grpc.use_local_subchannel_pool': 1,
  'grpc.enable_http_proxy': 0,
  'grpc.enable_retries': 0,
  'grpc.enable_channelz': 0,
  'grpc.service_config_disable_resolution': 1,
};

export interface RemoteAgent extends Agent {
  /** Whether it has been dialled, and not lost since. */
  isConnected(): boolean;
  close(): void;
}

export type Dialler = (name: string, address: Address) => RemoteAgent;

export function createDialler(
  caPem: string,
  { keyPem, certificatePem }: KeyAndCertificate,
  verify?: VerifyOptions,
): Dialler {
  // What it throws would end the process, as when a handshake outlasts the store at shutdown.
  const checkServerIdentity: VerifyOptions['checkServerIdentity'] = (host, certificate) => {
    try {
      return verify?.checkServerIdentity?.(host, certificate);
    } catch (error) {
      return new Error(messageOf(error));
    }
  };
  const shared = credentials.createSsl(
    Buffer.from(caPem),
    Buffer.from(keyPem),
    Buffer.from(certificatePem),
    verify?.checkServerIdentity && { ...verify, checkServerIdentity },
  );
  const limit = createLimiter(MAX_DIALS);
  return (name, address) => connect(name, formatAddress(address), shared, limit);
}

type Call<T> = (
  client: AgentServiceClient,
  metadata: Metadata,
  options: CallOptions,
  done: (error: ServiceError | null, value: T) => void,
) => void;

function connect(
  name: string,
  target: string,
  tls: ChannelCredentials,
  limit: ReturnType<typeof createLimiter>,
): RemoteAgent {
  let connection: Promise<AgentServiceClient> | null = null;
  let closed = false;

  function hangUp(ending = connection): void {
    if (connection === ending) connection = null;
    ending?.then((client) => client.close()).catch(() => {});
  }

  function send<T>(client: AgentServiceClient, deadlineMs: number, call: Call<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const options = { deadline: Date.now() + deadlineMs };
      call(client, new Metadata(), options, (error, value) =>
        error ? reject(toAgentError(error, target)) : resolve(value),
      );
    });
  }

  async function dial(): Promise<AgentServiceClient> {
    if (closed) throw new AgentError('unreachable', `the agent at ${target} has been replaced or removed`);
    const client = new AgentServiceClient(target, tls, {
      ...CHANNEL_OPTIONS,
      'grpc.ssl_target_name_override': agentTlsName(name),
    });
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

  async function invoke<T>(deadlineMs: number, call: Call<T>): Promise<T> {
    connection ??= limit(dial);
    const used = connection;
    try {
      return await send(await used, deadlineMs, call);
    } catch (error) {
      if (!(error instanceof AgentError) || error.reason === 'unreachable') hangUp(used);
      throw error;
    }
  }

  const perform = (call: Call<unknown>) => invoke(SHORT_DEADLINE_MS, call).then(() => {});

  return {
    describe: () => invoke(SHORT_DEADLINE_MS, (client, ...rest) => client.describe({}, ...rest)),
    probe: (request) => invoke(LONG_DEADLINE_MS, (client, ...rest) => client.probe(request, ...rest)),
    acquireLease: (request) => perform((client, ...rest) => client.acquireLease(request, ...rest)),
    renewLease: (request) => perform((client, ...rest) => client.renewLease(request, ...rest)),
    releaseLease: (request) => perform((client, ...rest) => client.releaseLease(request, ...rest)),
    preparePeer: (request) => invoke(LONG_DEADLINE_MS, (client, ...rest) => client.preparePeer(request, ...rest)),
    cancelPeer: (request) => perform((client, ...rest) => client.cancelPeer(request, ...rest)),

    async runPeer(request, onProgress) {
      const fact = await invoke<Fact | undefined>(0, (client, _metadata, _options, done) => {
        const stream = client.runPeer(request);
        // The agent's deadline starts again at each step, and so does this one, which only backs it up.
        const watchdog = setTimeout(() => stream.cancel(), request.deadlineMs + SHORT_DEADLINE_MS);
        let result: Fact | undefined;
        stream.on('data', ({ event }: RunPeerResponse) => {
          watchdog.refresh();
          if (event?.$case === 'progress') onProgress(event.progress);
          else result = event?.fact;
        });
        stream.on('status', () => clearTimeout(watchdog));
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

    watch: (onPulse, signal) =>
      invoke<void>(0, (client, _metadata, _options, done) => {
        if (signal.aborted) return done(null);
        const stream = client.watch({});
        const cancel = () => stream.cancel();
        signal.addEventListener('abort', cancel);
        stream.on('data', onPulse);
        stream.on('status', () => signal.removeEventListener('abort', cancel));
        stream.on('error', (error: ServiceError) => done(signal.aborted ? null : error));
        stream.on('end', () => done(null));
      }),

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
  const lastError = /Last error: (?:Error: )?(.*?)(?:\. Resolution note|$)/.exec(details)?.[1] ?? details;
  const cause = timedOut
    ? 'it did not answer in time'
    : /ECONNREFUSED/.test(details)
      ? 'nothing is listening there'
      : lastError;
  return new AgentError('unreachable', `cannot reach the agent at ${target}: ${oneLine(cause)}`);
}
