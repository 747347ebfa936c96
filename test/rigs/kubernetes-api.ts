// The Kubernetes rig's cases that need no kubelet: a server outside the cluster, with simulated nodes in its own process.

import assert from 'node:assert/strict';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import pLimit from 'p-limit';
import { z } from 'zod';
import { createAgent } from '../../agent/agent.ts';
import { defaultAgentConfig } from '../../agent/config.ts';
import { createClient } from '../../cli/client.ts';
import { serverConfigSchema } from '../../server/config.ts';
import { startServer } from '../../server/server.ts';
import { openStore } from '../../server/store/store.ts';
import { systemClock } from '../../shared/clock.ts';
import { range } from '../../shared/collections.ts';
import { unless } from '../../shared/kubernetes.ts';
import { createLog } from '../../shared/log.ts';
import { LOOPBACK } from '../../sim/agents.ts';
import { createSimFabric } from '../../sim/fabric.ts';
import { createSimHost } from '../../sim/host.ts';
import { machineOf } from '../../sim/machine.ts';
import { nodeName, scenarioSchema } from '../../sim/scenario.ts';
import { type Cases, until } from './cases.ts';
import { SLOW } from './kubernetes-cluster.ts';

const SETTLED_MS = 2500;
const STEADY_MS = 5000;

export const isTainted = ({ spec }, key = 'gpugate/failed') => spec.taints?.some((taint) => taint.key === key) ?? false;

export function apiCases(cluster): Cases {
  const { api, get } = cluster;
  const allNodes = async () => (await api.list('/api/v1/nodes', { labelSelector: 'simulated' }, z.any())).items;

  async function withFleet(count: number, body) {
    const scenario = scenarioSchema.parse({ nodes: count });
    const names = range(count).map((at) => nodeName(at + 1));
    await pLimit(16).map(names, (name) =>
      api.write('POST', '/api/v1/nodes', { metadata: { name, labels: { simulated: '' } } }).catch(unless(409)),
    );
    const dataDir = mkdtempSync(cluster.path('server-'));
    const store = openStore(join(dataDir, 'gpugate.db'), true);
    store.transaction(() => names.map((name) => store.agents.put({ name, keyHash: name, ...LOOPBACK, port: 1 })));
    store.close();
    const fabric = createSimFabric(scenario);
    function dial(name: string) {
      const host = createSimHost(machineOf(scenario, names.indexOf(name) + 1), fabric, systemClock);
      const unwatched = { watch: () => new Promise(() => {}), setGate: async () => {}, isConnected: () => true };
      return { ...createAgent({ name, host, config: defaultAgentConfig() }), ...unwatched };
    }
    const config = serverConfigSchema.parse({ kubernetes: { api: cluster.accessOf('outside') } });
    const server = await startServer({
      dataDir,
      listen: LOOPBACK,
      log: createLog('error'),
      simulated: true,
      dial,
      config,
    });
    try {
      await until(
        'all are labelled',
        async () => (await allNodes()).filter(({ metadata }) => metadata.labels['gpugate/status']).length === count,
        { ...SLOW, everyMs: 2000 },
      );
      await body(server, createClient({ url: server.url, token: server.adminToken }), names);
    } finally {
      await server.close();
    }
  }

  /** While every node changes in ways that are not ours. */
  async function steadyRequests(names: string[]) {
    let before = -1;
    // Until the Events of earlier changes have been written.
    for (; before < cluster.requests().length; await delay(SETTLED_MS)) before = cluster.requests().length;
    const status = { conditions: [{ type: 'Ready', status: 'True', lastHeartbeatTime: new Date().toISOString() }] };
    await pLimit(8).map(names, (name) => api.write('PATCH', `/api/v1/nodes/${name}/status`, { status }));
    await delay(STEADY_MS);
    const count = cluster.requests().length - before;
    console.log(`  ${count} requests while ${names.length} nodes sent a heartbeat`);
    return count;
  }

  return {
    async "another controller's taints, written at the same moments, are never lost, and drift is repaired"() {
      await withFleet(10, async (_, client, names) => {
        const path = `/api/v1/nodes/${names[0]}`;
        let [theirs, isDone] = [0, false];
        const other = (async () => {
          for (; !isDone; await delay(15)) {
            const { metadata, spec } = await get(path);
            const taints = [...(spec.taints ?? []), { key: `other-${theirs}`, effect: 'PreferNoSchedule' }];
            const patch = { metadata: { resourceVersion: metadata.resourceVersion }, spec: { taints } };
            if (await api.write('PATCH', path, patch).catch(unless(409))) theirs++;
          }
        })();
        for (const turn of range(41)) {
          const isOn = turn % 2 === 0;
          await client.call('POST', `/v1/quarantine${isOn ? '' : '/release'}`, z.any(), {
            nodes: names[0],
            ...(isOn && { reason: 'r' }),
          });
          await until('the taint has moved', async () => isTainted(await get(path)) === isOn);
        }
        isDone = true;
        await other;
        const patches = cluster.requests().filter(({ verb, requestURI }) => verb === 'patch' && requestURI === path);
        console.log(`  ${theirs} of their taints, and ${patches.length - 41} conflicts`);
        assert.equal((await get(path)).spec.taints.filter(({ key }) => key.startsWith('other-')).length, theirs);

        await cluster.kubectl(`taint node ${names[0]} gpugate/failed-`);
        await cluster.kubectl(`taint node ${names[1]} gpugate/failed:NoSchedule`);
        await until(
          'both are as they were',
          async () => String((await allNodes()).slice(0, 2).map((node) => isTainted(node))) === 'true,false',
        );
        assert.ok((await steadyRequests(names)) <= 2);
      });
    },

    async 'with 1,000 nodes the steady load is no more, and a wrong profile taints no more than the cap'() {
      await withFleet(1000, async (server, client, names) => {
        assert.ok((await steadyRequests(names)) <= 2);
        const tainted = new Set();
        let most = 0;
        const { resourceVersion } = (await get('/api/v1/nodes?limit=1')).metadata;
        (async () => {
          for await (const line of await api.watch('/api/v1/nodes', { resourceVersion, labelSelector: 'simulated' })) {
            const { type, object } = JSON.parse(line);
            if (type === 'MODIFIED') tainted[isTainted(object) ? 'add' : 'delete'](object.metadata.name);
            most = Math.max(most, tainted.size);
          }
        })().catch(() => {});
        const profile = { name: 'wrong', extends: 'h800-sxm', gpus: { count: 9 } };
        const { id } = await client.call('POST', '/v1/runs', z.any(), { nodes: names, plan: 'quick', profile });
        await until('the run has ended', () => server.runs.get(id).state === 'done', { ...SLOW, seconds: 400 });
        const { limit, failed } = server.fleet.denialCap();
        await until('the taints are written', () => tainted.size >= limit, SLOW);
        await until(
          'all are labelled',
          async () => (await allNodes()).every(({ metadata }) => metadata.labels['gpugate/status'] === 'fail'),
          { ...SLOW, everyMs: 2000 },
        );
        console.log(`  ${failed} failed, the cap is ${limit}, and at most ${most} were tainted`);
        assert.deepEqual([failed, most, tainted.size], [1000, limit, limit]);
      });
    },
  };
}
