import { formatAddress } from '../../shared/address.ts';
import { required } from '../../shared/errors.ts';
import { DoctorServiceClient } from '../../shared/gen/gpugate/v1/doctor.ts';
import type { Authority } from '../auth/authority.ts';
import { pinnedAgentKeys } from '../auth/key-pin.ts';
import { ask, type Call, channelOptionsFor, credentialsOf } from '../fleet/channel.ts';
import type { Store } from '../store/store.ts';

export type DoctorDialler = Awaited<ReturnType<typeof createDoctorDialler>>;
export type DoctorConnection = ReturnType<DoctorDialler>;

/** Connections of its own: one that has been open for weeks would hide an expired certificate or a new firewall rule. */
export async function createDoctorDialler(authority: Authority, store: Store) {
  const tls = credentialsOf(authority.caPem, await authority.issueGrpcClient(), pinnedAgentKeys(store));

  return (node: string) => {
    const row = store.agents.get(node);
    const address = { host: required(row?.host, "an agent's host"), port: required(row?.port, "an agent's port") };
    const client = new DoctorServiceClient(formatAddress(address), tls, channelOptionsFor(node));
    return {
      node,
      address,
      close: () => client.close(),
      ask: <T>(deadlineMs: number, call: Call<DoctorServiceClient, T>) => ask(client, deadlineMs, call),
    };
  };
}
