import { describe, expect, test } from 'vitest';
import { simulate } from '../support/in-process.ts';

const ONLY = { options: { only: ['gpu.matrix'] } };
const findingsIn = ({ nodes }) =>
  nodes.flatMap(({ name, findings }) => findings.map(({ severity, code }) => `${name} ${severity} ${code}`));

test('a GPU that is wrong the same way each time fails alone, and is named', async () => {
  const run = await simulate({ nodes: 3, faults: [{ kind: 'steady-wrong-gpu', node: 3, rail: 2 }] });
  expect([run.notPassed, run.node(3).findings]).toMatchObject([
    { gpu0003: 'fail gpu.wrong-data' },
    [{ part: expect.stringMatching(/^GPU 2 /) }],
  ]);
  expect(Object.keys(run.notPassed)).toHaveLength(1);
});

describe('nodes of one GPU', () => {
  /** A node for each product, which replaces part of the usual one. */
  const giving = (products, options = {}) =>
    simulate(
      { nodes: products.length, machine: 'l40s' },
      {
        ...ONLY,
        profile: { gpus: { count: 1 }, rdma: { ports: 0 } },
        editMachine: (machine) => ({ ...machine, gpus: machine.gpus.slice(0, 1) }),
        wrapHost: (host, name) => ({
          ...host,
          startWorker(env) {
            const worker = host.startWorker(env);
            async function request(message, call) {
              const end = await worker.request(message, call);
              if (message.test !== 'matrix') return end;
              const result = JSON.parse(end.text);
              return {
                ...end,
                text: JSON.stringify({
                  ...result,
                  products: [{ ...result.products[0], ...products[Number(name.slice(3)) - 1] }],
                }),
              };
            }
            return { ...worker, request };
          },
        }),
        ...options,
      },
    );
  const [ODD, OFF] = [{ checksum: '0dd' }, { checksum: '0ff', offReference: 2 }];

  test.each([
    ['one that the CPU contradicts fails by itself', [OFF], ['gpu0001 fail gpu.wrong-data']],
    ['of two that differ, the CPU picks', [{}, OFF], ['gpu0002 fail gpu.wrong-data']],
    [
      'two that differ unseen by the CPU are both held',
      [{}, ODD],
      ['gpu0001 error test.unsettled', 'gpu0002 error test.unsettled'],
    ],
    ['of three, the odd one fails', [{}, ODD, {}], ['gpu0002 fail gpu.wrong-data']],
    ['another library is no fault', [{}, { ...ODD, recipe: 'another cuBLAS' }, {}], []],
    [
      'all alike against the CPU is put down to the library',
      [OFF, OFF],
      ['gpu0001 error gpu.worker', 'gpu0002 error gpu.worker'],
    ],
  ])('%s', async (_, products, expected) => {
    expect(findingsIn(await giving(products))).toEqual(expected);
  });

  test('what only its peers showed is not cleared by a retest without them', async () => {
    const { records } = await giving([ODD, {}, {}]);
    expect((await giving([ODD], { records })).node(1).status).toBe('fail');
    expect((await giving([{}, {}], { records })).node(1).status).not.toBe('fail');
  });
});
