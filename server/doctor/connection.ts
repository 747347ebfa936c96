import { type CallOptions, credentials, Metadata, type ServiceError } from '@grpc/grpc-js';
import { formatAddress } from '../../shared/address.ts';
import { agentTlsName } from '../../shared/enrolment.ts';
import { required } from '../../shared/errors.ts';
import { DoctorServiceClient } from '../../shared/gen/gpugate/v1/doctor.ts';
import type { Authority } from '../fleet/authority.ts';
import { pinnedAgentKeys } from '../fleet/key-pin.ts';
import type { Store } from '../store/store.ts';

type Call<T> = (
  client: DoctorServiceClient,
  metadata: Metadata,
  options: CallOptions,
  done: (error: ServiceError | null, value: T) => void,
) => void;

export type DoctorDialler = Awaited<ReturnType<typeof createDoctorDialler>>;
export type DoctorConnection = ReturnType<DoctorDialler>;

/** Connections of its own: one that has been open for weeks would hide an expired certificate or a new firewall rule. */
export async function createDoctorDialler(authority: Authority, store: Store) {
  const { keyPem, certificatePem } = await authority.issueGrpcClient();
  const tls = credentials.createSsl(
    Buffer.from(authority.caPem),
    Buffer.from(keyPem),
    Buffer.from(certificatePem),
    pinnedAgentKeys(store),
  );

  return (node: string) => {
    const row = store.agents.get(node);
    const address = { host: required(row?.host, "an agent's host"), port: required(row?.port, "an agent's port") };
    const client = new DoctorServiceClient(formatAddress(address), tls, {
      'grpc.ssl_target_name_override': agentTlsName(node),
      'grpc.use_local_subchannel_pool': 1,
      'grpc.enable_http_proxy': 0,
      'grpc.enable_channelz': 0,
      'grpc.service_config_disable_resolution': 1,
    });
    return {
      node,
      address,
      close: () => client.close(),
      ask: <T>(deadlineMs: number, call: Call<T>) =>
        new Promise<T>((resolve, reject) =>
          call(client, new Metadata(), { deadline: Date.now() + deadlineMs }, (error, value) =>
            error ? reject(error) : resolve(value),
          ),
        ),
    };
  };
}
