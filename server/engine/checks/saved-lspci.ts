import { unique } from '../../../shared/collections.ts';
import type { PciDevice } from '../../../shared/facts/pci.ts';
import type { Lspci } from '../../../shared/facts/saved-tools.ts';
import { savedCodes } from '../kit/codes.ts';
import { requiresGpuDirect } from '../kit/nccl/limits.ts';
import { bridgesBetween, sharedSteps } from '../kit/pci-distance.ts';
import { defineCheck } from '../model/check.ts';
import { type MaybeFinding, outcome } from '../model/outcome.ts';
import { pcieCodes, pcieLimits } from './gpu-pcie.ts';
import { acsCodes } from './pci-acs.ts';

const NAMES = { gpu: 'the GPU', nvswitch: 'the NVSwitch', network: 'the adapter' };
const RESEAT = 'Power-cycle the node. If that does not mend it, have the device and its riser reseated.';

/** A link is as wide and as fast as its lesser end, so one whose other end is not shown proves no fault. */
function linkFindings(
  { address: part, role, link, path }: PciDevice,
  { bridges }: Lspci,
  leastWidth = 0,
): MaybeFinding[] {
  const { width, maxWidth, speedGTps, maxSpeedGTps } = link;
  if (!width) return [];
  const slot = bridges[path.at(-2) ?? '']?.link;
  const name = `${NAMES[role]} at ${part}`;
  const expected = Math.max(leastWidth, Math.min(maxWidth ?? 0, slot?.maxWidth ?? Infinity));
  const severity = slot?.maxWidth || width < leastWidth ? 'fail' : 'error';
  const narrow = {
    part,
    observed: width,
    expected,
    unit: 'lanes',
    message: `${name} is on x${width}, not x${expected}`,
  };
  const fullGTps = Math.min(maxSpeedGTps ?? 0, slot?.maxSpeedGTps ?? 0);
  const narrowAbove = path.slice(0, -2).find((address, at) => {
    const [upper, lower] = [address, path[at + 1] ?? ''].map((each) => bridges[each]?.link);
    return (
      upper?.width && upper.width === lower?.width && upper.width < Math.min(upper.maxWidth ?? 0, lower.maxWidth ?? 0)
    );
  });
  return [
    width < expected &&
      (role === 'gpu'
        ? pcieCodes.at(severity, 'gpu.pcie-width', narrow)
        : savedCodes.at(severity, 'saved.slow', { ...narrow, remedy: RESEAT })),
    // An idle GPU lowers its speed, and an adapter never does.
    role === 'network' &&
      (speedGTps ?? Infinity) < fullGTps &&
      savedCodes.fail('saved.slow', {
        part,
        message: `${name} is at ${speedGTps} GT/s, not ${fullGTps}`,
        remedy: RESEAT,
      }),
    narrowAbove &&
      savedCodes.warn('saved.slow', {
        part: narrowAbove,
        message: `the PCIe link at ${narrowAbove} has lost lanes`,
        remedy: RESEAT,
      }),
  ];
}

export const savedLspci = defineCheck({
  id: 'saved.lspci',
  summary: 'Each GPU, NVSwitch and adapter has its full PCIe link, and ACS is off between GPUs and their adapters.',
  savedOnly: true,
  needs: ['lspci'],
  dependsOn: [],
  limits: [],
  codes: [savedCodes, pcieCodes, acsCodes],
  judge({ facts: { lspci }, profile }) {
    const { devices, bridges, offBus, virtual } = lspci;
    const having = (wanted: PciDevice['role']) => devices.filter(({ role }) => role === wanted);
    const redirecting = unique(
      having('gpu').flatMap((gpu) =>
        having('network').flatMap((adapter) => (sharedSteps(adapter, gpu) >= 2 ? bridgesBetween(gpu, adapter) : [])),
      ),
    ).filter((bridge) => bridges[bridge]?.acsRedirects);
    const isShown = ({ address, link }: PciDevice) => link.width !== null || offBus.includes(address);
    return [
      outcome([
        ...offBus.map((part) =>
          savedCodes.fail('saved.failed', { part, message: `${part} has fallen off the bus`, remedy: RESEAT }),
        ),
        ...devices.flatMap((device) =>
          linkFindings(device, lspci, device.role === 'gpu' ? pcieLimits.of(profile).pcieWidth : 0),
        ),
        redirecting.length > 0 &&
          !virtual &&
          acsCodes.at(requiresGpuDirect(profile) ? 'fail' : 'warn', 'pci.acs', {
            message: `ACS is on at ${redirecting.join(', ')}, between a GPU and its adapter`,
          }),
        (!devices.some(isShown) || !having('gpu').every(isShown)) &&
          savedCodes.error('saved.unjudged', {
            message: devices.length > 0 ? 'lspci does not show the PCIe links' : 'lspci lists no GPU and no adapter',
            remedy: 'Ask for the whole of `lspci -vvv`, run as root.',
          }),
      ]),
    ];
  },
});
