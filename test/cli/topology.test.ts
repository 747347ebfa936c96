import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { readTopology } from '../../cli/topology/read.ts';

const fixture = (name) => readFileSync(`test/fixtures/formats/${name}`, 'utf8');
const placesIn = (text) => readTopology(text, 'FILE').places;

test("Slurm's trees and blocks give each node its leaf", () => {
  expect(
    placesIn('SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n3\nSwitchName=top Switches=a,b\n').map(
      ({ node, leaf }) => node + leaf,
    ),
  ).toEqual(['n1a', 'n2a', 'n3b']);
  expect(placesIn('BlockName=b1 Nodes=n[1-2]\nBlockSizes=2\n')).toEqual([
    { node: 'n1', leaf: 'b1' },
    { node: 'n2', leaf: 'b1' },
  ]);
});

test.each([
  ['plain', 'node,rail,rack,leaf\nn1,0,r1,l0\nn1,1,r1,l1\n'],
  [
    'from a spreadsheet',
    'Cabling plan;;;\r\n\r\nHost name;Rack;Leaf switch;Rail\r\nn1;r1;l0;0,0\r\n;;;\r\n n1 ;r1;l1;rail1\r\n',
  ],
])('a CSV: %s', (_, text) => {
  expect(placesIn(text)).toEqual([0, 1].map((rail) => ({ node: 'n1', rail, rack: 'r1', leaf: `l${rail}` })));
});

test.each([
  ['node,rail,leaf\nn1,first,l0\n', 'FILE:2: "first" is not a rail'],
  ['node,leaf\nn1,a\nn[1-2],b\n', 'FILE:3: line 2 puts n1 elsewhere'],
  ['node,rail,leaf\nn1,1,a\nn1,2,b\n', 'Rails count from 0'],
  ['node,leaf\nn[3-1],a\n', 'FILE:2: bad hostlist'],
  ['node,leaf\nn1,\n', 'neither a rack nor a leaf'],
  ['node,leaf\n', 'places no node'],
  ['SwitchName=a Nodes=n[1-\n', 'never closed'],
  ['SwitchName=a Nodes=n1\nNodes=n2\n', 'lacks its name'],
  ['hello\n', 'it is not topology.conf'],
])('%j is refused', (text, message) => expect(() => placesIn(text)).toThrow(message));

test('ibnetdiscover gives the far end of every cable, in both of its layouts', () => {
  const [whole, ports] = ['topology.txt', 'ports.txt'].map((name) =>
    readTopology(fixture(`ibnetdiscover/${name}`), name),
  );
  const endsOf = ({ cables }) => cables.map(({ host, leaf, switchPort }) => `${host} ${leaf} ${switchPort}`).sort();
  expect(whole.cables.length).toBeGreaterThan(2);
  expect(endsOf(ports)).toEqual(endsOf(whole));
});
