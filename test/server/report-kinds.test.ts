// Reports of runs other than the usual one.

import { expect, test } from 'vitest';
import { CATALOGUE } from '../../server/engine/catalogue.ts';
import { digestOf } from '../../server/engine/digest/digest.ts';
import { cohortsOf } from '../../server/engine/judge/cohort.ts';
import { attemptId } from '../../server/engine/model/run.ts';
import { junitOf } from '../../server/report/junit.ts';
import { unique } from '../../shared/collections.ts';
import { printing } from '../support/deliveries.ts';
import { fleetOf, pairGate } from '../support/fleet.ts';
import { simulate } from '../support/in-process.ts';
import { liveFleetOf } from '../support/live.ts';
import { checkedRestOf } from '../support/openapi.ts';

const TCP_ONLY = { name: 'tcp-only', gpus: { count: 0 }, rdma: { ports: 0 }, tcp: { minGbps: 0.3 } };

async function reportsOf(fleet, path: string) {
  const { get } = await checkedRestOf(fleet);
  const [report, html] = await Promise.all(['json', 'html'].map((format) => get(`${path}/report?format=${format}`)));
  expect(html).not.toMatch(/NaN|undefined|Infinity|\[object/);
  return report;
}

test('a delivery may be judged on TCP alone, whose retransmits are a metric', async () => {
  const lossy = (text) => text.replace('"sum_sent": {', '"sum_sent": {"retransmits": 40,');
  const fleet = await fleetOf({ nodes: 2 }, { wrapHost: printing({ gpu0001: lossy, gpu0002: lossy }) });
  await fleet.call('POST', '/v1/deliveries', { name: 'd', nodes: 'gpu[0001-0002]', profile: TCP_ONLY });
  await fleet.ended((await fleet.call('POST', '/v1/deliveries/d/runs', {})).body.id);
  expect(await reportsOf(fleet, '/v1/deliveries/d')).toMatchObject({
    accepted: true,
    measures: [{ id: 'ip/agents/tcp', limits: [{ value: 0.3 }] }],
    pairMaps: [{ lane: 'agents' }],
  });
  expect(
    (await fleet.get('/metrics')).match(
      /^gpugate_retransmits_per_second\{node="\w+",protocol="tcp",link="agents".* [1-9]/gm,
    ),
  ).toHaveLength(2);
});

test("one interface's figures earn no pass under a profile that names another", async () => {
  const fleet = await fleetOf({ nodes: 2 });
  const on = (storage) => ({ ...TCP_ONLY, networks: { storage: { minGbps: 0.3, ...storage } } });
  const { id } = (await fleet.call('POST', '/v1/runs', { nodes: 'gpu[0001-0002]', profile: on({ interface: 'eth0' }) }))
    .body;
  await fleet.ended(id);
  const under = async (profile) => (await fleet.call('POST', `/v1/runs/${id}/judge`, { profile })).body;
  expect((await under(on({ interface: 'eth0', minGbps: 0.2 }))).accepted).toBe(true);
  expect((await under(TCP_ONLY)).accepted).toBe(true);
  expect((await under(on({ interface: 'e*' }))).nodes[0]).toMatchObject({
    status: 'inconclusive',
    reason: 'ip: the run was made with another networks.storage.interface',
  });
});

test("a cancelled run's report is not green, even with every node passed before", async () => {
  const gate = pairGate();
  const fleet = await fleetOf({ nodes: 2 }, { wrapHost: gate.wrapHost });
  const { id } = (await fleet.call('POST', '/v1/runs', { nodes: 'gpu[0001-0002]' })).body;
  await gate.whenHolding(1);
  await fleet.call('POST', `/v1/runs/${id}/cancel`);
  const report = await reportsOf(fleet, `/v1/runs/${id}`);
  expect(report).toMatchObject({ state: 'cancelled', accepted: false, toRepair: [] });
  const passed = report.nodes.map((node) => ({ ...node, status: 'pass', accepted: true }));
  expect(junitOf({ ...report, nodes: passed })).toContain('<error message="the run was cancelled');
});

test('[long] a rolling run is reported from its batches, none of which is the latest run', async () => {
  const fleet = await liveFleetOf({ nodes: 4 }, { slurm: true, config: { live: { pollSeconds: 86_400 } } });
  const { id } = (await fleet.call('POST', '/v1/runs', { nodes: fleet.all, rolling: { maxOut: 2 } })).body;
  await fleet.ticking(async () => expect((await fleet.get(`/v1/runs/${id}`)).state).toBe('done'), 1000);
  const { inventory, allNodes, profiles } = await reportsOf(fleet, '/v1/runs/latest');
  expect([inventory.length, allNodes.length, profiles[0].hostlist]).toEqual([4, 2, 'gpu[0001-0004]']);
});

test("a digest has each port's RDMA retransmits, and the command line of nccl-tests", async () => {
  const faults = [{ kind: 'no-pfc', leaf: 0, rail: 2 }];
  const { spec, attempts } = await simulate({ nodes: 4, fabric: 'roce', faults });
  // Ten seconds pass between the first probe and the others.
  const timed = attempts.map((attempt) => ({ ...attempt, endedAtMs: attempt.round === 0 ? 0 : 10_000 }));
  const rates = digestOf(cohortsOf(CATALOGUE, spec, timed)).nodes.flatMap(({ figures }) => figures.retransmits);
  expect(rates).toHaveLength(32);
  expect(
    unique(rates.filter(({ perSecond }) => perSecond > 0).map(({ link, perSecond }) => `${link} ${perSecond % 4000}`)),
  ).toEqual(['mlx5_4:1 0']);

  const own = attempts.find(({ stage }) => stage === 'node');
  const launches = [{ commandLine: 'srun -N1 all_reduce_perf', runs: [], exitCode: 1 }];
  const launched = {
    ...own,
    task: { ...own.task, engine: 'nccl-tests' },
    results: [{ node: 'gpu0001', facts: { ncclLaunch: { value: { launches } } } }],
  };
  const { commands } = digestOf(
    cohortsOf(
      CATALOGUE,
      spec,
      attempts.map((attempt) => (attempt === own ? launched : attempt)),
    ),
  ).run;
  expect(commands).toEqual([{ attempt: attemptId(own), command: 'srun -N1 all_reduce_perf' }]);
});

test('a report lists the limits that a null removed', async () => {
  const fleet = await fleetOf({ nodes: 1 });
  const profile = { name: 'lenient', extends: 'h800-sxm', gpus: { minMemoryGBps: null } };
  const { id } = await fleet.run({ nodes: 'gpu0001', profile });
  const report = (format) => fleet.get(`/v1/runs/${id}/report?format=${format}`);
  expect((await report('json')).profiles[0].profile.removed).toEqual({ 'gpus.minMemoryGBps': '1920' });
  const html = await report('html');
  expect(html).toContain('The profile removes 1 inherited limit: gpus.minMemoryGBps');
  expect(html).toContain('It was 1920 in the profile that this one extends');
});
