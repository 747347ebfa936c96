import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { limitsFile } from '../../sim/procfs.ts';
import { simulate } from '../support/in-process.ts';
import { exits, labelsOf, showing } from '../support/probed.ts';

const TCP_ONLY = { name: 'tcp-only', gpus: { count: 0 }, rdma: { ports: 0 }, tcp: { minGbps: 10 } };
const kindsIn = ({ attempts }) => [...new Set(attempts.map(({ task }) => task.kind))];
const fixture = (name) => readFileSync(`test/fixtures/formats/${name}`, 'utf8');

describe('IP', () => {
  test('hosts are accepted on TCP alone, and the slow one of five is failed', async () => {
    const run = await simulate(
      { nodes: 5, faults: [{ kind: 'slow-tcp', node: 5, factor: 0.2 }] },
      { profile: TCP_ONLY },
    );
    expect([run.notPassed, kindsIn(run)]).toEqual([{ gpu0005: 'fail tcp.bandwidth' }, ['probe', 'ip']]);
    expect(run.node(5).findings[0]).toMatchObject({ part: 'eth0', observed: 4.6, expected: 10, unit: 'Gb/s' });
  });

  test.each([
    ['no iperf3', { iperf3: null }, 'inconclusive peer.failed'],
    ['an iperf3 that exits 0 when it is refused', { iperf3: fixture('iperf3/refused.json') }, 'fail ip.unreachable'],
    ['large packets lost', { 'ping -n -c 3': exits(1, '') }, 'fail ip.mtu'],
    ['no ping, which nothing here needs', { ping: null }, undefined],
  ])('%s', async (_, tools, verdict) => {
    const wrapHost = (host, name) => {
      const shown = showing({ tools })(host, name);
      const involves = (command) =>
        name === 'gpu0004' || (tools.iperf3 !== null && command.args.includes('198.18.1.4'));
      const startListener = async (commandFor) =>
        name === 'gpu0004' && tools.iperf3 === null
          ? { error: { cause: 'missing', message: 'iperf3 was not found' } }
          : host.startListener(commandFor);
      return { ...host, startListener, run: (command) => (involves(command) ? shown : host).run(command) };
    };
    expect((await simulate({ nodes: 4 }, { profile: TCP_ONLY, wrapHost })).notPassed).toEqual(
      verdict ? { gpu0004: verdict } : {},
    );
  });

  test("a named network's latency is held to its limit", async () => {
    const statusAt = async (maxLatencyUs) =>
      (
        await simulate({ nodes: 3 }, { profile: { networks: { management: { interface: 'eth0', maxLatencyUs } } } })
      ).node(1).status;
    expect([await statusAt(50), await statusAt(20)]).toEqual(['pass', 'inconclusive']);
  });
});

describe('a two-node 100 Gb/s lab', () => {
  const profile = { extends: 'lab-100g', rdma: { names: ['mlx5_0'] } };
  const PORT = '/sys/class/infiniband/mlx5_0/ports/1';
  const at3200MiBps = [{ kind: 'slow-adapter', node: 1, rail: 0, factor: 26.84 / 392 }];
  async function lab(files = {}, tools = {}, faults = []) {
    const wrapHost = (host, name) =>
      showing({ tools, files: { [`${PORT}/rate`]: '100 Gb/sec (4X EDR)', ...(name === 'gpu0001' && files) } })(
        host,
        name,
      );
    return simulate({ nodes: 2, faults }, { profile, wrapHost });
  }

  test('passes on perftest alone', async () => {
    const run = await lab();
    expect([run.notPassed, kindsIn(run)]).toEqual([{}, ['probe', 'loopback', 'rdma']]);
  });

  test('slow with a power-saving governor names that as likely, on that node alone', async () => {
    const run = await lab({ '/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor': 'powersave' }, {}, at3200MiBps);
    expect(run.notPassed).toEqual({ gpu0001: 'fail rdma.loopback', gpu0002: 'inconclusive' });
    expect(run.node(1).findings[0]).toMatchObject({
      message: expect.stringContaining('likely because the governor is powersave'),
      remedy: expect.stringContaining('cpupower'),
    });
  });

  test.each([
    [
      'a x4 slot',
      {
        '/sys/bus/pci/devices/0000:13:00.0/current_link_width': '4',
        '/sys/bus/pci/devices/0000:13:00.0/current_link_speed': '8.0 GT/s',
      },
      'fail rdma.pcie',
    ],
    ['no subnet manager', { [`${PORT}/state`]: '2: INIT' }, 'error rdma.subnet-manager'],
    ['a wrong partition key', { [`${PORT}/pkeys/0`]: '0x7fff' }, 'fail rdma.partition'],
    ['a low locked-memory limit', { '/proc/self/limits': limitsFile(65_536) }, 'error host.memlock'],
  ])('%s is the one finding', async (_, files, labels) => {
    expect((await lab(files, {}, at3200MiBps)).nodes.map(labelsOf)).toEqual([labels, '']);
  });

  test("perftest's trouble with its clock is not held against the link", async () => {
    const run = await lab(
      {},
      { taskset: { value: { exitCode: 0, stdout: '', stderr: 'Correlation coefficient r^2: 0.5 < 0.9' } } },
    );
    expect(run.nodes.flatMap(({ findings }) => findings.map(({ code }) => code))).toEqual([
      'peer.failed',
      'peer.failed',
    ]);
  });

  test('a row of zeros from a killed peer is no figure', async () => {
    const run = await lab({}, { taskset: fixture('perftest/fail_peer_killed.txt') });
    expect(run.node(1).reason).toContain('end in an error');
  });
});

test('where a GPU profile states RDMA and p99 limits, they are measured too', async () => {
  const limits = (maxLatencyUs, maxP99Us) => ({
    extends: 'h800-sxm',
    rdma: { write: { minShare: 0.9, maxLatencyUs } },
    nccl: { allNodes: { maxP99Us } },
  });
  const run = await simulate(
    { nodes: 4, faults: [{ kind: 'slow-nic', node: 2, rail: 3, factor: 0.5 }] },
    { profile: limits(2, 5000) },
  );
  expect(run.notPassed).toEqual({ gpu0002: 'fail rdma.bandwidth' });
  expect((await simulate({ nodes: 3 }, { profile: limits(1.5, 5000) })).fabric[0].message).toContain(
    '1.6 us in RDMA write latency',
  );
  expect((await simulate({ nodes: 3 }, { profile: limits(2, 10) })).fabric).toMatchObject([
    { code: 'fabric.all-nodes', severity: 'fail', unit: 'us' },
  ]);
});
