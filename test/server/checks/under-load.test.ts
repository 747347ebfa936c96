import { expect, test } from 'vitest';
import { simulate } from '../../support/in-process.ts';
import { exits, labelsOf, showing, smi } from '../../support/probed.ts';

const counter = (name, value) => ({
  files: { [`/sys/class/infiniband/mlx5_0/ports/1/counters/${name}`]: String(value) },
});
const logged = (line) => ({ files: { '/dev/kmsg': `5,0,0,-;Linux version\n4,1,9000,-;${line}` } });

/** The changes show on these nodes from their first benchmark on. */
async function afterLoad(changes, nodes = ['gpu0002']) {
  const wrapHost = (host, name) => {
    if (!nodes.includes(name)) return host;
    let current = host;
    const startWorker = (env) => {
      if (env.NCCL_DEBUG) current = showing(changes)(host, name);
      return host.startWorker(env);
    };
    return {
      ...host,
      startWorker,
      run: (command) => current.run(command),
      files: { ...host.files, read: (path) => current.files.read(path) },
    };
  };
  return (await simulate({ nodes: 4 }, { wrapHost })).nodes.map(labelsOf);
}

test.each([
  ['a flood of corrected errors', smi('<dram_correctable>0', '<dram_correctable>50000'), 'fail load.ecc'],
  ['a few', smi('<dram_correctable>0', '<dram_correctable>2'), ''],
  ['an uncorrectable one', smi('<dram_uncorrectable>0', '<dram_uncorrectable>1'), 'fail load.ecc'],
  ['a lost GPU', smi('81559 MiB', 'GPU is lost'), 'fail load.gpu-lost'],
  ['a driver that has died', { tools: { 'nvidia-smi -q': exits(9, 'NVIDIA-SMI has failed') } }, 'error probe.failed'],
  [
    'NVLink errors',
    { tools: { 'nvidia-smi nvlink -e': (text) => text.replace('CRC Errors: 0', 'CRC Errors: 9') } },
    'warn load.gpu-link',
  ],
  ['a link that went down and came back', counter('link_downed', 1), 'fail load.port-errors'],
  ['many symbol errors', counter('symbol_error', 500), 'fail load.port-errors'],
  ['a few of those', counter('symbol_error', 3), ''],
  ['a fatal Xid', logged('NVRM: Xid (PCI:0000:15:00): 48, pid=1'), 'fail kernel.xid'],
  ['the Xid of a worker that we killed', logged('NVRM: Xid (PCI:0000:15:00): 45, pid=1'), ''],
])('%s during the benchmarks', async (_, changes, labels) => {
  expect(await afterLoad(changes)).toEqual(['', labels, '', '']);
});

test('many links that drop together fail no node', async () => {
  expect(await afterLoad(counter('link_downed', 1), ['gpu0001', 'gpu0002', 'gpu0003'])).toEqual([
    ...Array(3).fill('error load.port-errors'),
    '',
  ]);
});
