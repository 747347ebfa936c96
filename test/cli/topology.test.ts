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
  ['node,leaf,IB leaf\nn1,a,b\n', 'FILE:1: the columns "leaf", "IB leaf" could each be the leaf'],
  ['node,ToR,switch\nn1,a,b\n', '"ToR", "switch" could each be the leaf'],
  ['node,leaf,Leaf 0\nn1,a,b\n', 'could each be the leaf'],
  ['node,rail,Leaf 0,Leaf 1\nn1,0,a,b\n', 'could each be the leaf'],
  ['Node 1,Node 2,leaf\nn1,n2,a\n', 'could each be the node'],
  ['node,Leaf 1,Leaf 2\nn1,a,b\n', 'Rails count from 0'],
  ['node,Leaf A,Leaf B\nn1,a,b\n', 'none of "Leaf A", "Leaf B" is clearly'],
  ['node,leaf\ngpu 01,a\n', 'FILE:2: "gpu 01" has a space'],
  ['node,leaf\ngpu01 spare,a\n', 'has a space'],
  ['node,leaf\nn1,#REF!\n', 'FILE:2: the spreadsheet has left "#REF!"'],
  ['node,leaf\nn1,"a\nn2,b\n', 'FILE:2: the quote in "a is never closed'],
  ['node,leaf\nn1,\ufffd\ufffd1\n', 'FILE:2: it is in another encoding'],
  ['SwitchName=a Nodes=n1\nSwitchName=\n', 'lacks its name'],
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

function readWithNotes(text) {
  const notes = [];
  return { ...readTopology(text, 'FILE', (note) => notes.push(note)), notes };
}

test.each(['Leaf 0,Leaf 1', 'IB_leaf0,IB_leaf1', 'Rail 0 leaf,Rail 1 leaf', 'rail0,rail1'])(
  'the columns %s give a leaf for each rail',
  (columns) => {
    expect(readWithNotes(`node,rack,${columns}\nn1,r1,a,b\nn2,r1,a,n/a\n`)).toEqual({
      places: [
        { node: 'n1', rail: 0, rack: 'r1', leaf: 'a' },
        { node: 'n1', rail: 1, rack: 'r1', leaf: 'b' },
        { node: 'n2', rail: 0, rack: 'r1', leaf: 'a' },
      ],
      notes: [expect.stringMatching(/^FILE:1: .* are read as the leaves of rails 0, 1$/)],
    });
  },
);

test.each([
  ['ToR', 'leaf'],
  ['Switch', 'IB leaf'],
  ['ToR', 'InfiniBand switch'],
  ['Storage leaf', 'Compute leaf'],
  ['Leaf port', 'ToR'],
])('%s is ignored, and named, beside %s', (other, leaf) => {
  expect(readWithNotes(`node,rack,${other},${leaf}\nn1,r1,x,a\n`)).toEqual({
    places: [{ node: 'n1', rack: 'r1', leaf: 'a' }],
    notes: [`FILE:1: ignored: "${other}"`],
  });
});

test('spaces may part whole names, and stand in a leaf; a row that is taken for a remark is named', () => {
  expect(readWithNotes('node,leaf\nn1 n[2-2],Leaf  1\n"head, login",Leaf 1\nn3 leaf2\n')).toEqual({
    places: ['n1', 'n2', 'head', 'login'].map((node) => ({ node, leaf: 'Leaf 1' })),
    notes: ['FILE: ignored as remarks, since they have one cell: line 4'],
  });
});

test('a switch that topology.conf refers to and does not define is named', () => {
  expect(readWithNotes('SwitchName=a Nodes=n1\nSwitchName=top Switches=a,b\n').notes).toEqual([
    'FILE: no line gives the members of b',
  ]);
});

test('colour codes and full-width digits are read through', () => {
  expect(placesIn('node,rail,leaf\n\x1b[32mn1\x1b[0m,０,a\n')).toEqual([{ node: 'n1', rail: 0, leaf: 'a' }]);
});

test("[long] names that a hostlist repeats count against the file's limit", () => {
  const hostlist = `n[${Array(60).fill('1-1000')}]`;
  expect(() => placesIn(`node,leaf\n${`"${hostlist}",a\n`.repeat(5000)}`)).toThrow('over 524288 places');
  expect(() => placesIn(`SwitchName=a Nodes=${hostlist}\n`.repeat(5000))).toThrow('too many names');
});
