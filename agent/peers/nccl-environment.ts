import { isLoopback } from '../../shared/address.ts';
import { parseNcclConf } from '../../shared/formats/nccl-conf.ts';
import type { NcclSpec } from '../../shared/gen/gpugate/v1/peer.ts';
import type { PeerContext } from './peer.ts';

/** Later entries win: our defaults, the node's config, the server's settings, then what the evidence depends on. */
export async function ncclEnvironment(
  spec: Pick<NcclSpec, 'settings' | 'ports'>,
  context: PeerContext,
): Promise<Record<string, string>> {
  const { config, name } = context;
  return {
    // Its monitor would claim a port that a job's NCCL wants, and report our idle communicators.
    NCCL_RAS_ENABLE: '0',
    // Idle communicators are closed together, each on a thread.
    UV_THREADPOOL_SIZE: '8',
    ...(await bootstrapInterface(context)),
    ...config.nccl.env,
    ...spec.settings,
    // Without "=", mlx5_1 would also match mlx5_11.
    ...(spec.ports.length > 0 && { NCCL_IB_HCA: `=${spec.ports.join(',')}` }),
    // EFA's plugin ignores that, and would spread a rail's traffic over all the ports beside its GPU.
    ...(spec.ports.length === 1 && { FI_EFA_IFACE: spec.ports.join().replace(/:\d+$/, '') }),
    ...(config.test.sharedGpu && { NCCL_HOSTID: name, NCCL_SOCKET_IFNAME: 'lo' }),
    NCCL_DEBUG: 'INFO',
    NCCL_DEBUG_SUBSYS: 'INIT,BOOTSTRAP,ENV',
    NCCL_DEBUG_FILE: '',
  };
}

/** Left alone, NCCL may choose a container bridge. A site's own choice stands, since its jobs depend on it. */
async function bootstrapInterface({ host, address }: PeerContext): Promise<Record<string, string>> {
  const name = address && !isLoopback(address) ? host.interfaceWithAddress(address) : null;
  if (!name || process.env.NCCL_SOCKET_IFNAME) return {};
  const siteConfig = await host.files.read('/etc/nccl.conf');
  return parseNcclConf(siteConfig.value?.toString() ?? '').NCCL_SOCKET_IFNAME ? {} : { NCCL_SOCKET_IFNAME: `=${name}` };
}
