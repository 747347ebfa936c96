// What NCCL, DCGM, perftest, the kernel and Slurm really do, each with the value that their sources give.
import { expect, test } from 'vitest';
import { agentConfigSchema } from '../../agent/config.ts';
import { createSlurm } from '../../agent/slurm.ts';
import { allNodesFloors } from '../../server/engine/benchmarks/nccl-all-nodes/index.ts';
import { nodeFloors } from '../../server/engine/benchmarks/nccl-node/index.ts';
import { railFloors } from '../../server/engine/benchmarks/nccl-rail/plan.ts';
import { withoutNvls } from '../../server/engine/kit/nccl/limits.ts';
import { nvlinkGBpsOf } from '../../server/engine/model/hardware.ts';
import { BUILT_IN_NAMES, builtInProfile } from '../../server/profiles/resolve.ts';
import { parseNcclLog } from '../../shared/formats/nccl-log.ts';
import { onWorkersOf, profileOf, simulate } from '../support/in-process.ts';
import { exits, labelsOf, probed, showing } from '../support/probed.ts';

const valuesOf = (limits) =>
  limits.map(({ value, provisional }) => `${Math.round(value * 100) / 100}${provisional ? '?' : ''}`);

test.each([
  ['h100-sxm', '440', '315'],
  ['h200-sxm', '431', '315'],
  ['b200-sxm', '760', '630'],
  ['a100-sxm', '185', '185'],
])('the floor of %s within a node is %s, and %s without NVLS', (name, usual, ring) => {
  const profile = builtInProfile(name);
  expect([valuesOf(nodeFloors(profile)), valuesOf(withoutNvls(profile, nodeFloors(profile)))]).toEqual([
    [usual],
    [ring],
  ]);
});

test('NVLS is read from the log, and a node that alone lacks it fails', async () => {
  const line = (count) =>
    `h:1:1 [0] NCCL INFO 24 coll channels, 0 collnet channels, ${count} nvls channels, 32 p2p channels`;
  expect([line(16), line(0), ''].map((text) => parseNcclLog(text).nvlsChannels)).toEqual([16, 0, undefined]);
  const run = await simulate({ machine: 'b200', nodes: 3, faults: [{ kind: 'no-nvls', node: 2 }] }, { scope: 'node' });
  expect(run.notPassed).toEqual({ gpu0002: 'fail nccl.node-bandwidth' });
  expect(run.node(2).findings[0].message).toContain('lacks NVLS');
});

test('all nodes together are asked no more than NVLink carries, and firmly half of that', async () => {
  const floorsOf = (name) => valuesOf(allNodesFloors(builtInProfile(name), 400));
  expect([floorsOf('h100-sxm'), floorsOf('h800-sxm')]).toEqual([
    ['300?', '150'],
    ['150?', '75'],
  ]);
  const tuned = profileOf({ extends: 'h800-sxm', nccl: { allNodes: { minShare: 0.45 } } });
  expect(valuesOf(allNodesFloors(tuned, 400))).toEqual(['180']);
  const run = await simulate({ nodes: 3, faults: [{ kind: 'at-scale', node: 1, minNodes: 3, symptom: 'slow' }] });
  expect([Object.values(run.notPassed), run.fabric]).toMatchObject([
    Array(3).fill('inconclusive'),
    [{ code: 'fabric.all-nodes', severity: 'fail' }],
  ]);
});

test.each(BUILT_IN_NAMES.filter((name) => name !== 'lab-100g'))(
  'no floor of %s is past what its links carry',
  (name) => {
    for (const [ports, rateGbps] of [
      [2, 100],
      [8, 400],
      [16, 400],
    ]) {
      const profile = profileOf({ extends: name, rdma: { ports, rateGbps } });
      const most = (limits) => Math.max(0, ...limits.map(({ value }) => value));
      expect(most(railFloors(profile, rateGbps))).toBeLessThan(rateGbps / 8);
      expect(most(allNodesFloors(profile, rateGbps))).toBeLessThanOrEqual(
        Math.min((ports * rateGbps) / 8, nvlinkGBpsOf(profile)),
      );
      expect(most(withoutNvls(profile, nodeFloors(profile)))).toBeLessThan(nvlinkGBpsOf(profile));
    }
  },
);

test("the memory floors are DCGM's", () => {
  const floorOf = (name) => builtInProfile(name).gpus.minMemoryGBps;
  expect(['a800-sxm', 'b200-sxm', 'h20-sxm', 'h20-3e-sxm', 'l40s'].map(floorOf)).toEqual([971, 2558, 1507, 1635, 525]);
  expect(builtInProfile('h20-sxm').gpus.minMatrixTFLOPS).toBeLessThan(148);
});

test.each([
  ['nccl_tests', 'pass', 'warn dcgm.skipped'],
  ['nvbandwidth', 'pass', 'warn dcgm.skipped'],
  ['eud', 'pass', 'warn dcgm.skipped'],
  ['diagnostic', 'inconclusive', 'error dcgm.skipped'],
])("DCGM's skipping %s leaves a node %s, and is reported", async (name, ...expected) => {
  const tests = [
    ['memory', 'Pass'],
    [name, 'Skip'],
  ].map(([each, status]) => ({ name: each, test_summary: { status }, results: [] }));
  const report = JSON.stringify({ 'DCGM Diagnostic': { test_categories: [{ category: 'Hardware', tests }] } });
  const options = {
    profile: { extends: 'h800-sxm', dcgm: { enabled: true } },
    scope: 'node',
    wrapHost: showing({ tools: { 'dcgmi diag': report } }),
  };
  const node = (await simulate({ nodes: 1 }, options)).node(1);
  expect([node.status, labelsOf(node)]).toEqual(expected);
});

test("another network plugin is accepted only where the port's own counter shows that it carried the test", async () => {
  const asGib = onWorkersOf('gpu0002', async (request, call, worker) => {
    const end = await worker.request(request, call);
    return { ...end, log: end.log.replaceAll('NET/IB', 'NET/gIB') };
  });
  expect((await simulate({ nodes: 2 }, { wrapHost: asGib })).notPassed).toEqual({});

  // As a libfabric that ignores FI_EFA_IFACE would: every port carries a part.
  const unpinned = (host) => ({ ...host, startWorker: ({ FI_EFA_IFACE, ...env }) => host.startWorker(env) });
  const run = await simulate({ machine: 'h100-efa', nodes: 2 }, { wrapHost: unpinned, plan: 'quick' });
  expect(run.node(1)).toMatchObject({ status: 'inconclusive', reason: expect.stringContaining('nor its own counter') });
});

test.each([
  ['counters/port_rcv_errors', 600],
  ['counters/link_error_recovery', 5],
  ['hw_counters/rnr_nak_retry_err', 0],
  ['rx_crc_errors_phy', 600],
])('a rise of %s past %d in a minute warns', async (file, most) => {
  const labelsAfter = async (rise) => {
    function wrapHost(host) {
      let count = 0;
      const startWorker = (env) => {
        if (env.NCCL_DEBUG) count = rise;
        return host.startWorker(env);
      };
      const read = async (path) =>
        path.endsWith(`mlx5_0/ports/1/${file}`) ? { value: Buffer.from(`${count}`) } : host.files.read(path);
      const run = async (command) =>
        command.args.join() === '-S,ens0np0'
          ? exits(0, `NIC statistics:\n     ${file}: ${count}\n`)
          : host.run(command);
      return { ...host, startWorker, run, files: { ...host.files, read } };
    }
    return labelsOf(
      (
        await simulate({ nodes: 1, fabric: 'roce' }, { wrapHost, scope: 'node', options: { only: ['nccl.node'] } })
      ).node(1),
    );
  };
  expect([await labelsAfter(most), await labelsAfter(most + 1)]).toEqual(['', 'warn load.port-errors']);
});

test.each([
  [{ rdma: { partitionKey: 0x8001 } }, '3'],
  [{ nccl: { env: { NCCL_IB_PKEY: 5 } } }, '5'],
  [{}, undefined],
])("perftest is given the partition's index in the port's table, under %j", async (stated, index) => {
  const table = ['0xffff', '0x0000', '0x0000', '0x8001'];
  const lines = [];
  const wrapHost = (host) => ({
    ...host,
    files: {
      ...host.files,
      read: async (path) =>
        /pkeys\/[0-3]$/.test(path) ? { value: Buffer.from(table[path.at(-1)]) } : host.files.read(path),
    },
    run: (command) => lines.push(command.args) && host.run(command),
  });
  await simulate(
    { nodes: 1 },
    { wrapHost, scope: 'node', profile: { extends: 'h800-sxm', ...stated }, options: { only: ['rdma.loopback'] } },
  );
  const args = lines.find((each) => each.includes('--report_gbits'));
  expect(args.includes('--pkey_index') ? args[args.indexOf('--pkey_index') + 1] : undefined).toBe(index);
});

const record = (prefix) =>
  ['event severity: fatal', ' Error 0, type: fatal', '  section_type: memory error'].map(
    (text) => `${prefix}[Hardware Error]: ${text}`,
  );
const BERT = ['BERT: Error records from previous boot:', ...record('')];

test.each([
  ["the firmware's record of the previous boot", BERT, 'warn kernel.machine-check'],
  ['one of this boot after it', [...BERT, ...record('{1}')], 'fail kernel.machine-check'],
  [
    'too little power on a slot',
    ['mlx5_core 0000:13:00.0: mlx5_pcie_event:301:(pid 7): Detected insufficient power on the PCIe slot (27W).'],
    'warn kernel.mlx5',
  ],
])('in the kernel log, %s', async (_, lines, labels) => {
  const kmsg = ['Linux version 6.8', ...lines].map((line, index) => `4,${index},${index},-;${line}`).join('\n');
  expect(labelsOf(await probed({ files: { '/dev/kmsg': kmsg } }))).toBe(labels);
});

test("a rolling run's drain is lifted though Slurm has added that the node did not respond", async () => {
  const calls = [];
  const shown =
    'NodeName=n\n   CPUAlloc=0\n   State=IDLE+DRAIN\n   Reason=gpugate rolling run r1 : Not responding [root@2027-01-01T00:00:00]\n';
  const host = { run: async ({ args }) => calls.push(args.join(' ')) && exits(0, shown) };
  await createSlurm({ name: 'n', host, config: agentConfigSchema.parse({ slurm: { enabled: true } }) }).undrain({
    run: 'r1',
    denial: '',
  });
  expect(calls.at(-1)).toBe('update NodeName=n State=UNDRAIN');
});

test('NCCL and CUDA are called on stacks of 8 MiB, when async too', async () => {
  await import('../../agent/gpu/linux.ts');
  const { default: koffi } = await import('koffi');
  expect(koffi.config()).toMatchObject({ sync_stack_size: 2 ** 23, async_stack_size: 2 ** 23 });
});
