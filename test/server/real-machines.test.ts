// Saved output of real machines, where GPUGATE_CORPUS has it.
import { describe, expect, test } from 'vitest';
import { CATALOGUE } from '../../server/engine/catalogue.ts';
import { judgeRun } from '../../server/engine/judge/judge-run.ts';
import { guessFabric } from '../../server/engine/kit/fabric-ports.ts';
import { cliqueOf } from '../../server/engine/kit/gpu-board.ts';
import { probeAttempt } from '../../server/engine/model/run.ts';
import { freezeSpec } from '../../server/runs/spec.ts';
import { parseIbstat } from '../../shared/formats/ibstat.ts';
import { parseNvidiaSmiTopo } from '../../shared/formats/nvidia-smi-topo.ts';
import { parseNvidiaSmiXml } from '../../shared/formats/nvidia-smi-xml.ts';
import { corpusText, hasCorpus } from '../support/corpus.ts';

const gpusIn = (name) => ({ value: parseNvidiaSmiXml(corpusText({ file: `nvidia-smi-xml/${name}.xml` })) });
const portOf = (name, more = {}) => ({
  name,
  pciAddress: name,
  linkLayer: 'InfiniBand',
  state: 'ACTIVE',
  rateGbps: 400,
  board: null,
  counters: {},
  ...more,
});

describe.skipIf(!hasCorpus)('a real', () => {
  test.each([
    ['h100x8-580', 'h100-sxm', null],
    ['b200x8-580', 'b200-sxm', null],
    ['gb200x4-580-fabric', 'gb200', '00000001-0000-0000-0000-000000000001/2'],
    ['l40s-595', 'l40s', null],
  ])('%s gets the profile %s, and its GPUs meet it', (name, profile, clique) => {
    const facts = { gpus: gpusIn(name) };
    const spec = freezeSpec({ nodes: ['n'], plan: 'quick', scope: 'probes', profile: null });
    const [judged] = judgeRun(CATALOGUE, spec, [probeAttempt('n', facts, 0)]).nodes;
    const results = ['gpu.count', 'gpu.memory', 'gpu.mode', 'gpu.thermal'].flatMap((id) =>
      judged.outcomes.filter(({ check }) => check === id),
    );
    expect([judged.profile.name, cliqueOf(facts)]).toEqual([profile, clique]);
    expect(results.filter(({ result }) => result !== 'pass' && result !== 'warn')).toEqual([]);
  });

  test('topology of eight H100s and twelve adapters has eight for its fabric', () => {
    const { gpus, nics } = parseNvidiaSmiTopo(corpusText({ file: 'nvidia-smi-topo/h100x8-12nics.txt' }));
    const real = gpusIn('h100x8-580');
    // The matrix says which devices share a switch, and so gives each its path.
    const switchOf = (column) => gpus.findIndex(({ nicLinks }) => nicLinks[column] === 'PXB');
    const device = (role, address, under) => ({
      role,
      address,
      numaNode: 0,
      path: under < 0 ? ['root', address] : ['root', `port${under}`, 'up', `down${address}`, address],
    });
    const devices = [
      ...real.value.gpus.map(({ pciAddress }, row) =>
        device('gpu', pciAddress, switchOf(gpus[row].nicLinks.indexOf('PXB'))),
      ),
      ...nics.map(({ label }, column) => device('network', label, switchOf(column))),
    ];
    const { ports, count } = guessFabric({
      gpus: real,
      pci: { value: { devices } },
      rdma: { value: { ports: nics.map(({ label }) => portOf(label)) } },
    });
    expect([count, ports.map(({ name }) => name).join(' ')]).toEqual([8, 'NIC0 NIC1 NIC2 NIC3 NIC4 NIC5 NIC6 NIC7']);
  });

  test.each([
    ['h100-all-active-0', 0],
    ['h100-all-active-2', 0],
    ['h100-some-down-0', 0],
    ['h100-down-polling', 2],
    ['a100-all-active', 0],
  ])('ibstat, %s, has eight fabric ports of which %d are down, with no PCI tree to go by', (name, down) => {
    const all = parseIbstat(corpusText({ file: `ibstat/${name}.txt` })).ports.map(
      ({ device, state, physicalState, rateGbps, linkLayer, adapterType }) =>
        portOf(device, { state: state.toUpperCase(), physicalState, rateGbps, linkLayer, board: adapterType }),
    );
    const { ports, count } = guessFabric({ gpus: gpusIn('h100x8-580'), rdma: { value: { ports: all } } });
    expect([count, ports.filter(({ state }) => state === 'DOWN').length]).toEqual([8, down]);
  });
});
