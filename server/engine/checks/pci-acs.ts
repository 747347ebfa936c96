import { unique } from '../../../shared/collections.ts';
import { requiresGpuDirect } from '../kit/nccl/limits.ts';
import { eachActivePort, pciDeviceAt } from '../kit/parts.ts';
import { bridgesBetween, sharedSteps } from '../kit/pci-distance.ts';
import { defineCheck } from '../model/check.ts';
import { needsGpus, needsRdma } from '../model/hardware.ts';
import { defineCodes } from '../model/outcome.ts';

export const acsCodes = defineCodes({
  'pci.acs': {
    meaning: 'ACS is on between a GPU and its port, so GPUDirect traffic detours through the CPU, fails or hangs',
    remedy: 'Turn ACS off in the BIOS, or on those bridges at each boot with `setpci -s BRIDGE ECAP_ACS+6.w=0`.',
  },
  'pci.iommu': {
    meaning: "The IOMMU translates a GPU's or an adapter's addresses, which can slow or break GPUDirect",
    remedy: 'Boot with iommu=pt.',
  },
});

export const pciAcs = defineCheck({
  id: 'pci.acs',
  summary:
    'ACS and the IOMMU leave the path from each GPU to its port alone. Other bridges, and virtual machines, are not judged.',
  needs: ['rdma'],
  inspects: [],
  dependsOn: [],
  limits: [],
  codes: [acsCodes],
  requiredBy: (profile) => needsGpus(profile) && needsRdma(profile) && requiresGpuDirect(profile),
  judge({ node, cohort }) {
    const { pci, host, gpus } = cohort.factsOf(node);
    const isVirtual = host?.value?.virtual || gpus?.value?.gpus.some(({ passedThrough }) => passedThrough);

    return eachActivePort(cohort, node, ({ port, ways, place }) => {
      if (isVirtual) return 'a virtual machine has ACS on by design';
      const adapter = pciDeviceAt(cohort, node, port.pciAddress);
      const beside = ways
        .flatMap(({ gpuAddress }) => pciDeviceAt(cohort, node, gpuAddress) ?? [])
        .filter((gpu) => adapter && sharedSteps(adapter, gpu) >= 2);
      if (!adapter || beside.length === 0) return 'the port and its GPU share no PCIe switch';
      const bridges = unique(beside.flatMap((gpu) => bridgesBetween(adapter, gpu)));
      const redirecting = bridges.filter((bridge) => pci?.value?.bridges[bridge]?.acsRedirects);
      if (redirecting.length > 0) {
        return [
          acsCodes.fail('pci.acs', {
            ...place,
            message: `ACS is on at ${redirecting.join(', ')}, between ${port.name} and its GPU`,
          }),
        ];
      }
      if ([adapter, ...beside].some(({ iommu }) => iommu?.startsWith('DMA'))) {
        return [acsCodes.warn('pci.iommu', { message: 'the IOMMU translates addresses between GPUs and their ports' })];
      }
      return bridges.every((bridge) => pci?.value?.bridges[bridge]?.acsRedirects === false)
        ? []
        : 'ACS is unknown: only root can read it';
    });
  },
});
