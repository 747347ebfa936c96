import { expect, test } from 'vitest';
import { defaultAgentConfig } from '../../agent/config.ts';
import { createLightProbes } from '../../agent/live/light-probes.ts';
import { runProbes } from '../../agent/probes/index.ts';
import { openFacts } from '../../shared/facts/envelope.ts';
import { POLLED_FACTS, steadyDigestOf } from '../../shared/live.ts';
import { createSimFabric } from '../../sim/fabric.ts';
import { createSimHost } from '../../sim/host.ts';
import { machineOf } from '../../sim/machine.ts';
import { scenarioSchema } from '../../sim/scenario.ts';

function setUp() {
  const scenario = scenarioSchema.parse({ nodes: 1 });
  const simulated = createSimHost(machineOf(scenario, 1), createSimFabric(scenario));
  const state = { edit: (xml) => xml, processes: {}, reads: [] };
  const host = {
    ...simulated,
    run: async (command) => {
      const { value } = await simulated.run(command);
      return { value: { ...value, stdout: state.edit(value.stdout) } };
    },
    files: {
      ...simulated.files,
      list: async (path) => (path === '/proc' ? { value: Object.keys(state.processes) } : simulated.files.list(path)),
      async read(path) {
        state.reads.push(path);
        const pid = /^\/proc\/(\d+)\/stat$/.exec(path)?.[1];
        return pid ? { value: Buffer.from(`${pid} (${state.processes[pid]}) S 1`) } : simulated.files.read(path);
      },
    },
  };
  const node = { name: 'n1', host, config: defaultAgentConfig() };
  return { state, node, light: createLightProbes(node) };
}

test('the light probes give the digests of the whole ones, whatever changes', async () => {
  const { state, node, light } = setUp();
  const edits = [
    (xml) => xml,
    (xml) => xml.replace(/<dram_uncorrectable>0/, '<dram_uncorrectable>2'),
    (xml) => xml.replace(/<total>\d+ MiB/, '<total>Unknown Error'),
    (xml) => xml.replace(/<gpu_temp>\d+ C/, '<gpu_temp>GPU is lost'),
    (xml) => xml.replace(/<gpu id.*?<\/gpu>/s, ''),
  ];
  const digests = [];
  for (const edit of edits) {
    state.edit = edit;
    const whole = openFacts(await runProbes({ ...node, address: null, logAtEnrolment: null }, POLLED_FACTS));
    for (const kind of POLLED_FACTS)
      expect(steadyDigestOf(kind, await light.read(kind))).toBe(steadyDigestOf(kind, whole));
    digests.push(steadyDigestOf('gpus', whole));
  }
  expect(digests.slice(1)).not.toContain(digests[0]);
});

test('a change of load is not parsed again, and no known process, nor any counter of traffic, is read again', async () => {
  const { state, light } = setUp();
  state.processes = { 1: 'systemd', 2: 'slurmd' };
  const first = await light.read('gpus');
  expect(await light.stepDaemonPids()).toEqual([]);

  state.reads = [];
  state.edit = (xml) => xml.replace(/\d+ (C|W|MHz)</g, '77 $1<');
  state.processes = { 1: 'systemd', 2: 'slurmstepd', 3: 'slurmstepd' };
  expect((await light.read('gpus')).gpus.value).toBe(first.gpus.value);
  await light.read('rdma');
  expect(await light.stepDaemonPids()).toEqual(['2', '3']);
  expect(state.reads.filter((path) => /_data$|_packets$|hw_counters|pkeys|^\/proc\/1\//.test(path))).toEqual([]);
});
