import { setMaxListeners } from 'node:events';
import { z } from 'zod';
import { type Clock, sleep } from '../../../shared/clock.ts';
import { EnvironmentError, messageOf } from '../../../shared/errors.ts';
import { createKubernetesApi } from '../../../shared/kubernetes.ts';
import type { Log } from '../../../shared/log.ts';
import { HOUR_MS } from '../../../shared/units.ts';
import type { KubernetesConfig } from '../../config.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { Refusal } from '../../refusal.ts';
import type { Scheduler } from '../../runs/drains.ts';
import type { Store } from '../../store/store.ts';
import { createPodCheck, missingRights } from './access.ts';
import { startEvents } from './events.ts';
import { HELD } from './marks.ts';
import { startNodes } from './nodes.ts';
import { persist } from './persist.ts';
import { startPods } from './pods.ts';

const UNHEARD = 'Kubernetes cannot be asked whether the node has work';

interface Context {
  store: Store;
  fleet: Fleet;
  caPem: string;
  clock: Clock;
  log: Log;
}

export type Cluster = ReturnType<typeof startCluster>;

/** The server's dealings with Kubernetes. They follow the verdicts, and nothing else waits for them. */
export function startCluster(config: KubernetesConfig, { store, fleet, caPem, clock, log }: Context) {
  const stop = new AbortController();
  const { signal } = stop;
  setMaxListeners(0, signal);
  const api = createKubernetesApi(config.api, signal);
  const link = { api, clock, log, signal };
  const held = new Set(store.operations.drains().keys());
  // Placeholders belong to the chart's ConfigMap, and so go with it.
  let owners: object[] = [];
  const nodes = startNodes(fleet, held, link);
  const pods = startPods(config, fleet, () => owners, link);
  startEvents(store, nodes, link);

  if (config.caConfigMap)
    persist("publishing the server's CA", link, async () => {
      const path = `/api/v1/namespaces/${config.namespace}/configmaps/${config.caConfigMap}`;
      const schema = z.object({ metadata: z.object({ name: z.string(), uid: z.string() }) });
      const { metadata } = await api.call('PATCH', path, schema, { data: { 'ca.pem': caPem } });
      owners = [{ apiVersion: 'v1', kind: 'ConfigMap', ...metadata }];
      await sleep(clock, HOUR_MS / 6, signal);
    });

  const isHeard = () => nodes.isCurrent() && pods.isCurrent();
  const isBusy = (node: string) => !isHeard() || pods.workOn(node) !== undefined || !fleet.presence.isIdle(node);

  const scheduler: Scheduler = {
    name: 'Kubernetes',
    isBusy,

    async hold(name) {
      if (!isHeard()) throw new EnvironmentError(UNHEARD);
      const node = nodes.get(name);
      if (!node) throw new Refusal(422, `Kubernetes has no node ${name}`);
      held.add(name);
      nodes.compare(name);
      return node.taints.some(({ key }) => key === HELD) && !isBusy(name) ? 'idle' : 'busy';
    },

    async giveBack(name) {
      held.delete(name);
      nodes.compare(name);
    },
    giveBackByHand: (name) => `kubectl taint node ${name} ${HELD}-`,

    async admit(name, lease) {
      if (!isHeard()) return UNHEARD;
      const node = nodes.get(name);
      const obstacle = node ? await pods.hold(node, lease).catch(messageOf) : null;
      if (obstacle) pods.endLoan(name);
      return obstacle;
    },
    dismiss: pods.endLoansOf,
  };

  return {
    scheduler,
    checkPod: createPodCheck(api, config),
    missingRights: () => missingRights(api, config),
    nodeOf: nodes.get,
    isHeard,
    close: () => stop.abort(),
  };
}
