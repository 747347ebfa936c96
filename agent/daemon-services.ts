import { AgentError } from '../shared/agent-api.ts';
import { messageOf } from '../shared/errors.ts';
import { openLeaseSocket, removeLeaseSocket } from './host/lease-socket.ts';
import type { LeaseGuard } from './leases.ts';
import type { WatcherOptions } from './live/watcher.ts';
import { startWatcher } from './live/watcher.ts';
import { createSlurm } from './slurm.ts';

const LEASE_SOCKET = 'lease.sock';

export type DaemonServices = Awaited<ReturnType<typeof openDaemonServices>>;

/** What a daemon adds to an agent: live health, the local gate, and giving way to Slurm's jobs. */
export async function openDaemonServices(options: Omit<WatcherOptions, 'isLeased'>) {
  const { node, dataDir, log } = options;
  const slurm = createSlurm(node);
  const socketPath = dataDir.path(LEASE_SOCKET);
  let leased = false;
  let gaveWay: string | null = null;
  removeLeaseSocket(socketPath);
  const watcher = await startWatcher({ ...options, isLeased: () => leased });

  const guard: LeaseGuard = {
    async open({ holder, epoch }, end) {
      const free = () => {
        gaveWay = holder;
        log.info({ run: holder }, 'a job is starting, so the benchmarks give way');
        return end();
      };
      const closeSocket = await openLeaseSocket(socketPath, `${holder}/${epoch}`, free).catch(
        async (error: unknown) => {
          if (await slurm.isPresent())
            throw new AgentError('busy', `a job could not free the node: ${messageOf(error)}`);
          return () => {};
        },
      );
      leased = true;
      return () => {
        leased = false;
        closeSocket();
      };
    },

    async admit(holder) {
      if (await slurm.isPresent()) return slurm.assertIdle();
      if (gaveWay === holder) throw new AgentError('busy', 'a job has taken the node');
    },
  };

  return { ...watcher, guard, drain: slurm.drain, undrain: slurm.undrain };
}
