import { describe, expect, it } from 'vitest';
import { parseEthtoolStats } from '../../../shared/formats/ethtool-stats.ts';
import { parseIbnetdiscover } from '../../../shared/formats/ibnetdiscover.ts';
import { parseIbstat } from '../../../shared/formats/ibstat.ts';
import { parseIbvDevinfo } from '../../../shared/formats/ibv-devinfo.ts';
import { parseIpAddr, parseIpRoute } from '../../../shared/formats/ip.ts';
import { parseMlnxQos } from '../../../shared/formats/mlnx-qos.ts';
import { parseMlxlink } from '../../../shared/formats/mlxlink.ts';
import { parseSlurmTopology } from '../../../shared/formats/slurm-topology.ts';
import { fixture } from './formats.ts';

describe('ibstat', () => {
  const text = fixture('ibstat/no-sm.txt');

  it('has each port', () => {
    expect(parseIbstat(text)).toMatchObject({
      ports: [
        {
          device: 'ibsim0',
          port: 1,
          state: 'Initializing',
          physicalState: 'LinkUp',
          linkLayer: 'InfiniBand',
          smLid: 0,
        },
      ],
      truncated: false,
    });
    expect(parseIbstat(fixture('ibstat/roce-down.txt'))?.ports[0]).toMatchObject({
      state: 'Down',
      firmware: null,
      linkLayer: 'Ethernet',
    });
  });

  it('reports a panic, and a cut at either end', () => {
    expect(parseIbstat("ibpanic: [7] main: stat of IB device 'mlx5_0' failed: gone")).toMatchObject({
      ports: [],
      errors: { length: 1 },
    });
    expect(parseIbstat(text.slice(0, text.indexOf('Rate')))).toMatchObject({
      ports: [{ rateGbps: null }],
      truncated: true,
    });
    expect(parseIbstat(text.slice(text.indexOf('Port 1')))).toMatchObject({
      ports: [{ device: null }],
      truncated: true,
    });
  });
});

describe('ibnetdiscover', () => {
  it.each(['topology', 'ports'])('lists each cable once, from the %s form', (form) => {
    const fabric = parseIbnetdiscover(fixture(`ibnetdiscover/${form}.txt`));
    expect(fabric).toMatchObject({ switches: { length: 3 }, adapters: { length: 4 }, links: { length: 6 } });
    expect(fabric?.links.filter((link) => link.lanes === 1)).toMatchObject([
      {
        from: { name: 'leaf2', port: 2 },
        to: { kind: 'adapter', name: 'n4', port: 1 },
        speed: 'HDR',
        rateGbps: 50,
        listings: 2,
      },
    ]);
  });

  it('takes a host from an adapter name, where there is one', () => {
    const text = 'Ca 1 "H-1" # "gpu7 mlx5_2"\nCa 1 "H-2" # "Mellanox Technologies Aggregation Node"';
    expect(parseIbnetdiscover(text)?.adapters).toMatchObject([
      { host: 'gpu7', device: 'mlx5_2' },
      { host: null, aggregationNode: true },
    ]);
  });
});

describe('a Slurm topology', () => {
  it('may be a tree, with comments and continued lines', () => {
    expect(parseSlurmTopology(fixture('slurm-topology/made-tree.conf'))?.switches).toEqual([
      { name: 'leaf0', nodes: ['gpu01', 'gpu02', 'gpu03'], switches: [] },
      { name: 'leaf1', nodes: ['gpu03', 'gpu04', 'spare1'], switches: [] },
      { name: 'spine', nodes: [], switches: ['leaf0', 'leaf1'] },
    ]);
  });

  it('may be blocks, and reports a bad hostlist', () => {
    expect(parseSlurmTopology('BlockName=a Nodes=n[1-2]\nBlockName=b Nodes=n[9-3]\nBlockSizes=2,4')).toMatchObject({
      blocks: [{ nodes: ['n1', 'n2'] }, { nodes: [] }],
      blockSizes: [2, 4],
      errors: [expect.stringContaining('backwards')],
    });
  });
});

it('reads mlxlink, and its failure', () => {
  expect(parseMlxlink(fixture('mlxlink/made-worn.json'))).toMatchObject({
    error: null,
    state: 'Active',
    rawBer: 3e-6,
    effectiveBer: 2e-11,
    symbolBer: null,
    linkDowns: '7',
  });
  expect(parseMlxlink('{"status": {"code": 1, "message": "no device"}}')).toMatchObject({
    error: 'no device',
    state: null,
  });
});

it('reads mlnx_qos', () => {
  expect(parseMlnxQos(fixture('mlnx-qos/made-pcp.txt'))).toEqual({ trust: 'pcp', pfcPriorities: [4, 5] });
});

it('reads ibv_devinfo', () => {
  expect(parseIbvDevinfo(fixture('ibv-devinfo/verbose.txt'))?.ports[0]).toMatchObject({
    device: 'rxe0',
    state: 'ACTIVE',
    activeMtuBytes: 4096,
    maxMtuBytes: 4096,
  });
});

it('reads ethtool -S without losing digits', () => {
  expect(parseEthtoolStats(fixture('ethtool-stats/made-mlx5.txt'))?.counters).toEqual({
    rx_prio3_pause: '18446744073709551615',
    rx_prio3_discards: '0',
    '[0]: rx_bytes': '12',
  });
});

describe('ip', () => {
  const text = fixture('ip-addr/made-bond.json');

  it('has bonds, VLANs and addresses', () => {
    expect(parseIpAddr(text)?.interfaces).toMatchObject([
      { master: 'bond0', carrier: true, kind: null },
      { state: 'DOWN', carrier: false },
      { addresses: [], bond: { mode: '802.3ad', members: [{ miiStatus: 'UP' }, { name: 'eth1', miiStatus: 'DOWN' }] } },
      { parent: 'bond0', vlanId: 20, mtuBytes: 4200, addresses: [{ address: '192.0.2.7', prefixLength: 24 }] },
    ]);
    expect(parseIpAddr(text.slice(0, 400))).toBeNull();
  });

  it('has a route for each next hop, or none', () => {
    expect(parseIpRoute(fixture('ip-route/made-multipath.json'))?.routes).toMatchObject([
      { destination: 'default', device: 'eth0', metric: 50, linkDown: false },
      { gateway: '192.0.2.2', linkDown: true },
      { type: 'blackhole', device: null },
    ]);
    expect(parseIpRoute('[]\n')).toEqual({ routes: [] });
  });
});
