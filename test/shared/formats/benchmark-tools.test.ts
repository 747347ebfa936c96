import { describe, expect, it } from 'vitest';
import { parseIperf3 } from '../../../shared/formats/iperf3.ts';
import { parsePerftest } from '../../../shared/formats/perftest.ts';
import { fixture } from './formats.ts';

describe('perftest', () => {
  const saved = (name: string) => fixture(`perftest/${name}`);
  const HEADER = ' #bytes #iterations BW peak[MiB/sec] BW average[MiB/sec] MsgRate[Mpps]\n';

  it('has the settings and the rows', () => {
    expect(parsePerftest(saved('write_bw_bidir.server.txt'))).toMatchObject({
      status: 'ok',
      runs: [{ bidirectional: true, device: 'rxe0', queuePairs: 2, mtuBytes: 4096, bandwidth: [{ sizeBytes: 65536 }] }],
    });
    expect(parsePerftest(saved('write_lat.client.txt'))?.runs[0]?.latency).toMatchObject([
      { sizeBytes: 2, minUs: 2494.17, typicalUs: 3996.32, averageUs: 3960.39, p99Us: 4098.38 },
    ]);
  });

  it.each(['MB', 'MiB'])('takes %s as 2^20 bytes, and a peak of zero as unmeasured', (unit) => {
    const [row] =
      parsePerftest(`${HEADER.replaceAll('MiB', unit)} 65536 900 0.00 1000.00 0.016`)?.runs[0]?.bandwidth ?? [];
    expect(row?.averageGbps).toBeCloseTo(8.388608);
    expect(row?.peakGbps).toBeNull();
  });

  it('reads a timed latency run', () => {
    expect(
      parsePerftest(' #bytes #iterations t_avg[usec] tps average\n 2 9000 1.25 400000.10')?.runs[0]?.latency,
    ).toMatchObject([{ averageUs: 1.25, typicalUs: null }]);
  });

  it('notes the CPU frequency warning, which is no failure', () => {
    const text = `${HEADER}Conflicting CPU frequency values detected: 800.0 != 2900.0. CPU Frequency is not max.\n 2 9 1 1 1\n------`;
    expect(parsePerftest(text)).toMatchObject({ cpuFrequencyWarning: true, status: 'ok' });
  });

  it.each([
    ['write_bw_all.client.txt', 'ok'],
    ['fail_peer_killed.txt', 'failed'],
    ['fail_size_mismatch.client.stderr', 'failed'],
    ['fail_no_server.stderr', 'failed'],
    ['fail_size_mismatch.client.txt', 'truncated'],
  ])('reads %s as %s', (name, status) => {
    expect(parsePerftest(saved(name))?.status).toBe(status);
  });

  it('notices a sweep that stops short', () => {
    expect(parsePerftest(saved('write_bw_all.client.txt').slice(0, 2000))?.status).toBe('truncated');
  });
});

describe('iperf3', () => {
  const runOf = (name: string) => parseIperf3(fixture(`iperf3/${name}.json`))?.runs[0];
  const ok = fixture('iperf3/ok.json');

  it('reads TCP, UDP and both directions', () => {
    expect(runOf('ok')).toMatchObject({ protocol: 'TCP', retransmits: 49, mssBytes: 8948, status: 'ok' });
    expect(runOf('ok')?.receivedBitsPerSecond).toBeCloseTo(2.898e9, -7);
    expect(runOf('udp')?.lostPercent).toBeCloseTo(0.0716);
    expect(runOf('bidir')?.otherWayBitsPerSecond).toBeCloseTo(2.032e9, -7);
  });

  it('reports an error with no rate', () => {
    expect(runOf('refused')).toMatchObject({
      status: 'failed',
      receivedBitsPerSecond: null,
      error: expect.stringContaining('refused'),
    });
  });

  it('reads several runs among other lines, a cut one and one with nan', () => {
    const text = `warning: [odd] {line}\n${ok.replace(/("host_user":\s)[\d.]+/, '$1-nan')}\n${ok.slice(0, 1500)}`;
    expect(parseIperf3(text)?.runs.map((run) => run.status)).toEqual(['ok', 'truncated']);
  });

  it('reads --json-stream', () => {
    const { start, intervals, end } = JSON.parse(ok);
    const events = [['start', start], ...intervals.map((data: unknown) => ['interval', data]), ['end', end]];
    expect(parseIperf3(events.map(([event, data]) => JSON.stringify({ event, data })).join('\n'))).toEqual(
      parseIperf3(ok),
    );
  });
});
