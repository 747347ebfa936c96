import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseNcclLog } from '../../../shared/formats/nccl-log.ts';

const fixture = (name) => parseNcclLog(readFileSync(`test/fixtures/formats/other/${name}`, 'utf8'));

test('"NET/IB : Using" with no device is not RDMA', () => {
  expect(fixture('nccl-info-socket.log')).toMatchObject({
    version: '2.28.9',
    netTransports: ['Socket'],
    gdrdma: false,
    ports: [],
  });
});

test('it reads ports, plugin names and GPUDirect', () => {
  const log = `n:1:1 [0] NCCL INFO NET/IB : Using [0]mlx5_1:1/RoCE [1]mlx5_bond_0:1/RoCE [RO]; OOB eth0:192.0.2.1<0>
n:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 9[1] [send] via NET/AWS Libfabric/2(1)/GDRDMA/Shared`;
  expect(parseNcclLog(log)).toMatchObject({
    ports: ['mlx5_1:1', 'mlx5_bond_0:1'],
    netTransports: ['AWS Libfabric'],
    gdrdma: true,
  });
});

test('"Using network Socket" alone carried nothing', () => {
  expect(parseNcclLog('n:1:1 [0] NCCL INFO Using network Socket')).toMatchObject({
    networks: ['Socket'],
    netTransports: [],
    ports: null,
  });
});

test('it keeps the warnings', () => {
  expect(fixture('nccl-warn-peer-killed.log').warnings[0]).toMatch(/^socketProgress: Connection closed by remote peer/);
});

test('a port that goes down is in the log, before the completion that it fails', () => {
  expect(fixture('nccl-info-ib-port-down.log')).toMatchObject({
    networks: ['IB'],
    netTransports: ['IB'],
    gdrdma: true,
    stagedHosts: [],
    ports: ['mlx5_0:1'],
    warnings: ['NET/IB : mlx5_0:1 Got async error event: port error', expect.stringContaining('status=12')],
  });
});
