import { expect, test } from 'vitest';
import { serialKey } from '../../server/deliveries/serial-cells.ts';
import { joinedNamesOf } from '../../server/deliveries/terms.ts';
import { readVendorList } from '../../server/deliveries/vendor-list.ts';

const serialsOf = (text) =>
  Object.fromEntries(
    readVendorList(text).nodes.map(({ name, serials }) => [name, serials.map(({ kind, value }) => `${kind} ${value}`)]),
  );

const TWO_NODES = {
  n1: ['system C1001', 'gpu 1654922001231', 'gpu 1654922001232'],
  n2: ['system C1002', 'gpu 1654922001233'],
};

test.each([
  ['plain', 'node,chassis serial,gpu0,gpu1\nn1,C1001,1654922001231,1654922001232\nn2,C1002,1654922001233,N/A\n'],
  [
    'semicolons, a title, padding and a total',
    'sep=;\r\nPacking list, order 17;;;\r\n;;;\r\n No. ;Host Name;System S/N;GPU Serials\r\n1; n1 ;C1001;"1654922001231\n1654922001232"\r\n;;;\r\n2;n2;C1002;1.654.922.001.233\r\nTotal;2;;\r\n',
  ],
  [
    'text guards',
    'Hostname\tServiceTag\tGPU0_SN\tGPU1_SN\nn1\tC1001\t="1654922001231"\t\'1654922001232\nn2\tC1002\t1.654922001233E+12\t-\n',
  ],
  [
    'a row for each part, with merged cells',
    'Node,Component,Serial Number\nn1,Chassis,C1001\n,GPU 0,1654922001231\n,GPU 1,1654922001232\nn2,Chassis,C1002\nn2,GPU,1654922001233\n',
  ],
  ['Chinese headings', '主机名,整机序列号,GPU序列号\nn1,C1001,1654922001231 1654922001232\nn2,C1002,1654922001233\n'],
])('%s', (_, text) => expect(serialsOf(text)).toEqual(TWO_NODES));

test('serials that no probe reads are set aside, and named', () => {
  const list = readVendorList('node,PSU serial,GPU board S/N,IB GUID,serial\nn1,P123,B123,0xa088c20300aabbcc,X1234\n');
  expect(list.uncheckedSerials).toEqual(['PSU serial', 'GPU board S/N']);
  expect(list.nodes[0].serials.map(({ kind }) => kind)).toEqual(['adapter', 'any']);
});

test.each([
  ['node,gpu serial\nn1,1.65492E+12\n', 'line 2: the spreadsheet has turned a serial into "1.65492E+12"'],
  ['node;gpu serial\nn1;1,65492E+12\n', 'format the column as text'],
  ['node,serial\nn1,about 1654922001231\n', 'is not a serial number'],
  ['node,serial\nn1,A1234\n#REF!,\n', 'line 3: "#REF!" is not a name'],
  ['node,serial\nn1,A1234\n,#N/A\n', '"#N/A"'],
  ['node,serial\nn1,#REF!\n', '"#REF!"'],
  ['node,serial\nn1,A1234\ngpu 2,B1234\n', 'line 3: "gpu 2" is not a name'],
  ['node\n<b>n1</b>\n', 'is not a name'],
  ['node\n=1+1\n', 'is not a name'],
  ['node,gpu0,gpu1\nn1,A1234,A1235\n,B1234,B1235\n', 'line 3: it names no node'],
  ['node,gpu serial\nn1,A1234\nn2,a1234\n', 'listed for both n1 and n2'],
  ['node,serial\nn1,A1234,B1234\n', 'more cells than the heading'],
  ['n1,A1234\n', 'no row has a heading'],
  ['node,serial\n', 'no node'],
])('%j is refused', (text, cause) => expect(() => readVendorList(text)).toThrow(cause));

test('no serial is lost to a model name, a merged cell or a heading that is not known', () => {
  expect(serialsOf('Hostname,Type,Serial\nn1,HGX H800,A1234\n,,B1234 B1235 B1236\n')).toEqual({
    n1: ['any A1234', 'any B1234', 'any B1235', 'any B1236'],
  });
  expect(readVendorList('Hostname,Asset\nn1,A1234\n').uncheckedSerials).toEqual(['Asset']);
});

test('a serial matches however it is spelt', () => {
  expect(serialKey('0xa088c20300aabbcc')).toBe(serialKey('A088:C203:00AA:BBCC'));
  expect(serialKey('0324122001234')).toBe(serialKey('324122001234'));
  expect(serialKey('A1234')).not.toBe(serialKey('A12340'));
});

test('a listed name finds its node in capitals or with a domain, but no node is counted twice', () => {
  expect(joinedNamesOf(['GPU1', 'gpu2.example.org', 'gpu3'], ['gpu1', 'gpu2'])).toEqual(['gpu1', 'gpu2', 'gpu3']);
  expect(joinedNamesOf(['a.rack1', 'a.rack2'], ['a'])).toEqual(['a.rack1', 'a.rack2']);
  expect(joinedNamesOf(['a.rack1'], ['a.rack2'])).toEqual(['a.rack1']);
});

test.each([
  ['closed inside a later cell', '"spare', '19" rack'],
  ['never closed', '"spare', 'ok'],
  ['twice', '"spare', '"spare'],
  ['before a quoted cell', '"spare', '"one, two"'],
  ['none, but a note of several lines', '"spare,\nsee the order, page 2\nfans, rails, cables"', '"19"" rack"'],
])('a stray quote, %s, loses no node', (_, first, last) => {
  expect(serialsOf(`node,serial,note\nn1,A1234,${first}\nn2,B1234,\nn3,C1234,${last}\n`)).toEqual({
    n1: ['any A1234'],
    n2: ['any B1234'],
    n3: ['any C1234'],
  });
});

test.each([
  'node,serial,note\nn1,A1234,"spare\nn2,B1234,\nn3,C1234,rack of 19"\n',
  'node,serial,note\nn1,A1234,"spare\nn2,B1234,19"\n',
  'note,node,serial\n"spare,n1,A1234\n19",n2,B1234\n',
  'node,part,serial,note\nn1,GPU,A1234,"spare\n,GPU,B1234,19"\n',
  'node,serial\n"n1,A1234\nn2,B1234\nn3,C1234"\n',
])('two stray quotes that pair up are refused: %j', (text) => {
  expect(() => readVendorList(text)).toThrow(/line 2: a quote opens a cell .* remove the stray quote/);
});

test("a sheet's million empty rows are passed over, and counted in line numbers", () => {
  const text = `Packing list\n${',,\r\n'.repeat(200)}node,serial,note\nn1,A1234,"a\nb"\n${',,\r\n'.repeat(1_000_000)}`;
  expect(serialsOf(text)).toEqual({ n1: ['any A1234'] });
  expect(() => readVendorList(`${text}n 2,B1234`)).toThrow('line 1000205:');
});

test('text in GBK is refused where it would be read, and harmless in a note', () => {
  const gbk = (hex) => Buffer.from(hex, 'hex').toString();
  const [hostname, serial, powerSupply] = ['d6f7bbfac3fb', 'd0f2c1d0bac5', 'b5e7d4b4'].map(gbk);
  for (const text of [
    `${hostname},${serial}\nn1,A1234`,
    `node,chassis serial,GPU${serial}\nn1,A1234,B1234`,
    `node,part,serial\nn1,${powerSupply},A1234`,
  ])
    expect(() => readVendorList(text)).toThrow('such as GBK: save it as UTF-8 (in Excel, as "CSV UTF-8")');
  expect(serialsOf(`node,serial,note\nn1,A1234,${powerSupply}`)).toEqual({ n1: ['any A1234'] });
});
