import { hostname } from 'node:os';
import { setFlagsFromString } from 'node:v8';
import { type Address, formatAddress, isLoopback, isWildcard } from '../shared/address.ts';
import { type Clock, systemClock } from '../shared/clock.ts';
import { openDataDir } from '../shared/data-dir.ts';
import type { Log } from '../shared/log.ts';
import { type KeyAndCertificate, openAuthority } from './auth/authority.ts';
import { pinnedAgentKeys } from './auth/key-pin.ts';
import { createTokens } from './auth/tokens.ts';
import { type ServerConfig, serverConfigSchema } from './config.ts';
import { createDocuments } from './deliveries/documents.ts';
import { createDeliveries } from './deliveries/service.ts';
import type { Topology } from './engine/model/run.ts';
import { startChangeLog } from './fleet/changes.ts';
import { startClockWatch } from './fleet/clock-watch.ts';
import { createEnrolment } from './fleet/enrolment.ts';
import { createFleet } from './fleet/fleet.ts';
import { createDialler, type Dialler } from './fleet/remote-agent.ts';
import { createApp } from './http/app.ts';
import { listen, tlsNamesFor } from './http/listen.ts';
import { startLiveHealth } from './live/service.ts';
import { addMetrics } from './metrics/metrics.ts';
import { startNotifier } from './notify/notifier.ts';
import { createReporter } from './report/reporter.ts';
import { createDriver } from './runs/drive.ts';
import { startSchedule } from './runs/schedule.ts';
import { createRunService } from './runs/service.ts';
import { createThreadedDriver } from './runs/threads.ts';
import { startTrends } from './runs/trends.ts';
import { startCluster } from './schedulers/kubernetes/cluster.ts';
import { createSlurm } from './schedulers/slurm.ts';
import { assertNotHalfRestored } from './store/drafts.ts';
import { startRetention } from './store/retention.ts';
import { lockDataDir, openStore } from './store/store.ts';
import { createTunings } from './tune/service.ts';
import { addDashboard } from './web/dashboard/routes.ts';

export interface ServerOptions {
  dataDir: string;
  listen: Address;
  log: Log;
  config?: ServerConfig;
  tlsNames?: readonly string[];
  /** A site's own, for REST. */
  tls?: KeyAndCertificate;
  simulated?: boolean;
  topology?: Topology;
  clock?: Clock;
  /** Whether runs get worker threads, which follow only the system's clock. */
  runThreads?: boolean;
  /** In place of gRPC. Runs then stay on the main thread. */
  dial?: Dialler;
}

export async function startServer(options: ServerOptions) {
  const { log, clock = systemClock, config = serverConfigSchema.parse({}) } = options;
  const { runThreads = !options.clock && !options.dial } = options;
  const dataDir = openDataDir(options.dataDir);
  assertNotHalfRestored(options.dataDir);
  const closers = [lockDataDir(dataDir.path('server.lock'), options.dataDir)];
  const closeAll = () => {
    for (const close of closers.splice(0).reverse()) close();
  };
  try {
    const databaseFile = dataDir.path('gpugate.db');
    const store = openStore(databaseFile, options.simulated ?? false);
    closers.push(store.close);
    if (options.topology) store.topology.assume(options.topology);
    closers.push(startRetention({ store, clock, log, retention: config.retention }));
    const authority = await openAuthority(dataDir, clock);
    const tokens = createTokens(store, authority.caPem, clock, log);
    // Deleting the file is how an administrator who has lost the token gets another.
    let adminToken = dataDir.read('admin.token')?.trim();
    if (!adminToken || !tokens.knows(adminToken)) {
      adminToken = tokens.create('admin').token;
      dataDir.write('admin.token', `${adminToken}\n`, 'secret');
    }

    // On disk only so that grpcurl can speak to an agent as the server does.
    const client = await authority.issueGrpcClient();
    dataDir.write('grpc-client.pem', client.keyPem + client.certificatePem, 'secret');
    const dial = options.dial ?? createDialler(authority.caPem, client, pinnedAgentKeys(store));
    const fleet = createFleet({ store, dial, clock, gate: config.gate });
    closers.push(fleet.close);
    closers.push(startClockWatch({ store, fleet, tokens, clock, log }));
    const enrolment = createEnrolment({ store, authority, fleet, dial, log });
    const changes = startChangeLog({ store, fleet, clock, log });
    closers.push(changes.close);
    const driver = runThreads
      ? createThreadedDriver({ databaseFile, caPem: authority.caPem, client }, fleet)
      : createDriver({ store, agentOf: fleet.agentOf, clock });
    const cluster =
      config.kubernetes && startCluster(config.kubernetes, { store, fleet, caPem: authority.caPem, clock, log });
    if (cluster) closers.push(cluster.close);
    const scheduler = cluster?.scheduler ?? createSlurm(fleet);
    const runs = createRunService({ store, fleet, scheduler, driver, clock, log });

    const { host } = options.listen;
    const tls =
      options.tls ??
      (isLoopback(host) ? null : await authority.issueHttps(tlsNamesFor(options.listen, options.tlsNames ?? [])));
    const onClose = (close: () => void) => void closers.push(close);
    const core = { store, fleet, changes, runs, tokens, enrolment, authority, config, clock, log, onClose };
    const reporter = createReporter(store, dataDir);
    onClose(reporter.close);
    const deliveries = createDeliveries(core, reporter);
    const tunings = createTunings(core);
    const notifier = startNotifier(core);
    onClose(notifier.close);
    onClose(startTrends(core));
    const services = {
      ...core,
      cluster,
      notifier,
      tunings,
      reporter,
      deliveries,
      documents: createDocuments(core, reporter, deliveries),
    };
    const http = await listen(createApp(services, [addMetrics, addDashboard]), services, options.listen, tls);
    const url = `${tls ? 'https' : 'http'}://${formatAddress({ host: isWildcard(host) ? hostname() : host, port: http.port })}`;
    log.info({ url, dataDir: options.dataDir }, 'listening');
    runs.resumeAll();
    const stopLiveHealth = startLiveHealth(services);
    const stopSchedule = config.schedule && startSchedule(config.schedule, services);

    return {
      url,
      adminToken,
      fleet,
      runs,
      forgetAgent: (node: string): void => enrolment.forget(node, clock.nowMs()),
      async close(): Promise<void> {
        if (closers.length === 0) return;
        stopSchedule?.();
        await http.close();
        stopLiveHealth();
        await Promise.all([runs.close(), tunings.close()]);
        closeAll();
      },
    };
  } catch (error) {
    closeAll();
    throw error;
  }
}

/** With plenty of memory, V8 lets the heap grow to four times what is live before it collects. A large run would then take gigabytes. */
export const keepHeapTight = (): void => setFlagsFromString('--heap-growing-percent=20');
