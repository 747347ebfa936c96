import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { cleanText, decodeText } from '../../../shared/formats/clean.ts';
import { parseIbstat } from '../../../shared/formats/ibstat.ts';
import { detected, FORMATS, fixture, fixturesOf } from './formats.ts';
import { MANGLINGS, read } from './manglings.ts';

describe('decodeText', () => {
  const utf16 = (text) => Buffer.from(text, 'utf16le');
  const ENCODINGS = {
    'UTF-8': (text) => Buffer.from(text),
    'UTF-16 LE': utf16,
    'UTF-16 BE': (text) => utf16(text).swap16(),
  };
  const LOG = fixture('ibstat/no-sm.txt');

  describe.each(Object.entries(ENCODINGS))('in %s', (_name, encode) => {
    it.each([
      ['one letter', 'a'],
      ['a token', 'gg_join_0123abcd\n'],
      ['letters beyond ASCII', 'node,rack,leaf\r\ngpu01,Zürich,leaf1\r\ngpu02,机柜 🙂,leaf2\r\n'],
      ['such a letter far from the start', `${LOG.repeat(500)}Zürich\n`],
      ['terminal codes', `\x1b[1m\x1b(B${LOG}`],
      ["a crash's run of zeros", `${LOG.repeat(10)}${'\0'.repeat(100)}${LOG}`],
    ])('reads %s, with a byte order mark and without', (_what, text) => {
      expect(decodeText(encode(text))).toBe(text);
      expect(decodeText(encode(`\ufeff${text}`))).toBe(text);
    });

    it('reads text with no ASCII in it by its byte order mark', () => {
      expect(decodeText(encode('\ufeff机柜一'))).toBe('机柜一');
    });

    it('reads a file that was cut off in the middle of a letter', () => {
      expect(decodeText(encode(`${LOG}ü`).subarray(0, -1)).slice(0, LOG.length)).toBe(LOG);
    });
  });

  it('adds nothing for an odd last byte of UTF-16 BE', () => {
    expect(decodeText(Buffer.concat([ENCODINGS['UTF-16 BE']('nodes: 4\n'), Buffer.from('\n')]))).toBe('nodes: 4\n');
  });

  it('lets a byte that is not UTF-8 spoil no other letter', () => {
    const bytes = Buffer.concat([Buffer.from('the GPU in Zürich ran at 80 '), Buffer.from('\xb0C', 'latin1')]);
    expect(decodeText(bytes)).toBe('the GPU in Zürich ran at 80 \ufffdC');
  });

  it('refuses binary files', () => {
    expect(decodeText(gzipSync(fixture('other/nvidia-smi-q-x.xml')))).toBeNull();
    expect(decodeText(new Uint8Array(512))).toBeNull();
  });

  it('reads an empty file', () => {
    expect(decodeText(new Uint8Array())).toBe('');
  });
});

describe('cleanText', () => {
  it.each(fixturesOf('other'))('leaves %s alone, and no format claims it', (path) => {
    expect(cleanText(fixture(path))).toBe(fixture(path));
    expect(detected(fixture(path))).toEqual([]);
  });

  it("leaves NCCL's stamp on a warning, and the driver's name on a kernel line", () => {
    const warning = '[2025-03-03 08:00:00] gpu1:5:5 [0] init.cc:1 NCCL WARN oops\n';
    const xid = 'NVRM: Xid (PCI:0000:4c:00): 13, a\nNVRM: Xid (PCI:0000:4c:00): 43, b\n';
    expect(cleanText(warning)).toBe(warning);
    expect(cleanText(xid)).toBe(xid);
  });

  it('drops what was typed, except a command that starts nccl-tests', () => {
    expect(cleanText('me@h:~$ dmesg | grep "GPU has fallen off the bus"\nnothing')).toBe('nothing');
    expect(cleanText('me@h:~$ mpirun -np 2 \\\n>   ./all_reduce_perf\nout')).toBe(
      '$ mpirun -np 2 ./all_reduce_perf\nout',
    );
  });

  it('separates hosts that wrote at once', () => {
    const lines = fixture('ibstat/no-sm.txt').split('\n');
    const mixed = lines.flatMap((line) => [`n1: ${line}`, `n2: ${line.replace('Initializing', 'Active')}`]).join('\n');
    expect(parseIbstat(cleanText(mixed))?.ports.map((port) => port.state)).toEqual(['Initializing', 'Active']);
  });
});

describe.each(Object.entries(MANGLINGS))('a file saved with %s', (_name, mangle) => {
  it.each(FORMATS)('reads as clean $name', ({ name, summaryOf }) => {
    for (const path of fixturesOf(name)) {
      const text = read(mangle(fixture(path)));
      expect(detected(text), path).toEqual([name]);
      expect(summaryOf(text), path).toEqual(summaryOf(read(fixture(path))));
    }
  });

  it.each(['other/nvidia-smi-q-x.xml', 'other/nccl-info-socket.log'])('gives back the words of %s', (path) => {
    expect(read(mangle(fixture(path))).match(/\S+/g)).toEqual(fixture(path).match(/\S+/g));
  });
});
