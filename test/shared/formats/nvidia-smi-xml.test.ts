import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { gpusSchema } from '../../../shared/facts/gpus.ts';
import { parseNvidiaSmiXml } from '../../../shared/formats/nvidia-smi-xml.ts';

const xml = readFileSync('test/fixtures/formats/other/nvidia-smi-q-x.xml', 'utf8');

test('it reads a real H100', () => {
  expect(gpusSchema.parse(parseNvidiaSmiXml(xml))).toMatchObject({
    driver: '580.178.04',
    cuda: '13.0',
    gpus: [
      {
        model: 'NVIDIA H100 80GB HBM3',
        pciAddress: '0000:00:06.0',
        pciDeviceId: '2330',
        lost: false,
        passedThrough: true,
        pcie: { width: 16, generation: 5 },
        ecc: { enabled: true, sinceBoot: { correctable: 0, uncorrectable: 0 } },
        throttling: ['gpu_idle'],
        processes: [],
      },
    ],
  });
});

test('N/A is unknown, never 0, and a version stays text', () => {
  const { driver, gpus } = parseNvidiaSmiXml(
    xml.replace('580.178.04', '570.10').replace('<gpu_temp>38 C', '<gpu_temp>N/A'),
  );
  expect([driver, gpus[0].temperature.gpuC, gpus[0].repairs.retiredPages]).toEqual(['570.10', null, null]);
});

test('the throttle fields are read under their old names too', () => {
  const old = xml
    .replaceAll('clocks_event_reason', 'clocks_throttle_reason')
    .replace('hw_slowdown>Not Active', 'hw_slowdown>Active');
  expect(parseNvidiaSmiXml(old).gpus[0].throttling).toEqual(['gpu_idle', 'hw_slowdown']);
});

test('a document that was cut off gives nothing, not fewer GPUs', () => {
  expect(parseNvidiaSmiXml(xml.slice(0, -30))).toBeNull();
});
