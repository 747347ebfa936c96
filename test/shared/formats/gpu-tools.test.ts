import { describe, expect, it } from 'vitest';
import { parseDcgmiDiag } from '../../../shared/formats/dcgmi-diag.ts';
import { parseNvidiaSmiNvlink } from '../../../shared/formats/nvidia-smi-nvlink.ts';
import { parseNvidiaSmiTopo } from '../../../shared/formats/nvidia-smi-topo.ts';
import { FORMATS, fixture } from './formats.ts';

describe('nvidia-smi topo', () => {
  const text = fixture('nvidia-smi-topo/made-two-nics.txt');

  it('has links, affinities and the legend', () => {
    expect(parseNvidiaSmiTopo(text)).toMatchObject({
      gpus: [
        {
          index: 0,
          gpuLinks: ['X', 'NV8'],
          nicLinks: ['PIX', 'SYS'],
          cpuAffinity: '0-7,16-23',
          numaAffinity: '0',
          gpuNumaId: null,
        },
        { index: 1, gpuNumaId: '4' },
      ],
      nics: [{ device: 'mlx5_0' }, { label: 'NIC1', device: 'mlx5_bond_0' }],
      truncated: false,
    });
    expect(parseNvidiaSmiTopo(text.replaceAll('\x1b', ''))).toEqual(parseNvidiaSmiTopo(text));
    expect(parseNvidiaSmiTopo(fixture('nvidia-smi-topo/one-gpu.txt'))?.gpus).toMatchObject([{ cpuAffinity: '0-15' }]);
  });

  it("reads an older driver's names, and notices a missing row", () => {
    expect(parseNvidiaSmiTopo('GPU0 GPU1 mlx5_4 CPU Affinity\nGPU0 X SOC PHB 0-3')).toMatchObject({
      nics: [{ device: 'mlx5_4' }],
      truncated: true,
    });
  });

  it('is not the peer-to-peer matrix', () => {
    expect(parseNvidiaSmiTopo(' GPU0 GPU1\n GPU0 X CNS\n GPU1 CNS X\n')).toBeNull();
  });
});

describe('nvidia-smi nvlink', () => {
  const status = fixture('nvidia-smi-nvlink/made-status.txt');

  it("joins each link's status and counters", () => {
    expect(parseNvidiaSmiNvlink(status + fixture('nvidia-smi-nvlink/made-errors-old.txt'))?.gpus).toMatchObject([
      {
        uuid: 'GPU-aaaa',
        links: [{ active: true, speedGBps: 26.562, errors: { crc_errors: '18446744073709551000' } }, { active: false }],
      },
      { index: 1, allInactive: true, links: [] },
    ]);
  });

  it('keeps counters that rise on a healthy link out of the errors', () => {
    const text = fixture('nvidia-smi-nvlink/made-errors-new.txt');
    expect(parseNvidiaSmiNvlink(text)?.gpus[0]?.links).toEqual([
      {
        link: 0,
        active: null,
        speedGBps: null,
        errors: { malformed_packet_errors: '0', tx_discards: '0', link_recovery_failed_events: '0' },
        counters: { tx_packets: '912', fec_errors_0: '7712345' },
        bitErrorRates: { effective_ber: 15e-255 },
      },
    ]);
    expect(FORMATS.flatMap(({ summaryOf }) => summaryOf(text) ?? [])).toMatchObject([
      { activeLinksPerGpu: [null], linksWithErrors: 0 },
    ]);
  });

  it('is not the list of GPUs', () => {
    expect(parseNvidiaSmiNvlink('GPU 0: NVIDIA H800 (UUID: GPU-aaaa)\n')).toBeNull();
  });
});

describe('dcgmi diag', () => {
  const v3 = fixture('dcgmi-diag/made-v3.json');

  it('reads version 3', () => {
    expect(parseDcgmiDiag(v3)).toMatchObject({
      version: '3.3.5',
      driverVersion: '550.54.15',
      tests: [
        {
          status: 'fail',
          results: [
            { gpus: [0, 1], info: ['fine'] },
            { gpus: [2], warnings: [{ errorId: 4 }] },
          ],
        },
        { status: 'warn', results: [{ warnings: [{ message: 'clocks were lowered' }] }] },
        { status: 'skip' },
      ],
    });
  });

  it("believes a failed GPU over version 4's summary", () => {
    expect(parseDcgmiDiag(fixture('dcgmi-diag/made-v4.json'))).toMatchObject({
      version: '4.1.1',
      tests: [{ name: 'pcie', status: 'fail', results: [{ gpus: [5] }, { gpus: [] }, { status: 'pass' }] }],
    });
  });

  it('reports a run that never started, and one that was cut', () => {
    expect(parseDcgmiDiag('{"DCGM Diagnostic": {"runtime_error": "no engine"}}')).toMatchObject({
      tests: [],
      runtimeError: 'no engine',
    });
    expect(parseDcgmiDiag(v3.slice(0, v3.indexOf('bad memory')))).toMatchObject({
      tests: [{ status: 'fail' }],
      truncated: true,
    });
  });
});
