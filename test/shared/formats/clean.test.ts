import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { cleanText, decodeText } from '../../../shared/formats/clean.ts';
import { parseIbstat } from '../../../shared/formats/ibstat.ts';
import { detected, FORMATS, fixture, fixturesOf } from './formats.ts';
import { MANGLINGS, read } from './manglings.ts';

describe('decodeText', () => {
  it('refuses binary files', () => {
    expect(decodeText(gzipSync(fixture('other/nvidia-smi-q-x.xml')))).toBeNull();
    expect(decodeText(new Uint8Array(512))).toBeNull();
  });

  it('reads an empty file, and text with a stray byte', () => {
    expect(decodeText(new Uint8Array())).toBe('');
    expect(decodeText(Buffer.from('the GPU ran at 80 \xb0C for an hour', 'latin1'))).toContain('for an hour');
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
