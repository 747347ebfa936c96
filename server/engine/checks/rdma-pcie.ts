import { capacityGbpsOf } from '../kit/links.ts';
import { eachActivePort, pciDeviceAt } from '../kit/parts.ts';
import { defineCheck } from '../model/check.ts';
import { needsRdma } from '../model/hardware.ts';
import { defineCodes } from '../model/outcome.ts';

const codes = defineCodes({
  'rdma.pcie': {
    meaning: "An adapter's PCIe link cannot carry its port's line rate. It fails if the adapter could do better",
    remedy:
      "Move the adapter to a slot of its full width and generation, or have it reseated; check the slot's bifurcation in the BIOS.",
  },
  'rdma.numa': {
    meaning: "A port and its rail's GPU are on different NUMA nodes, so their traffic crosses the CPUs",
    remedy: 'Move the adapter beside its GPU, or map the rails in the profile.',
  },
});

/** Generations 1 and 2 spend a fifth on encoding, and later ones under 2%. */
const capacityGbps = (width: number, speedGTps: number) => width * speedGTps * (speedGTps <= 5 ? 0.8 : 128 / 130);

export const rdmaPcie = defineCheck({
  id: 'rdma.pcie',
  summary: "Each adapter's PCIe link can carry its line rate, on the NUMA node of its GPU.",
  needs: ['rdma'],
  inspects: [],
  dependsOn: [],
  limits: [],
  codes: [codes],
  requiredBy: needsRdma,
  judge({ node, cohort }) {
    return eachActivePort(cohort, node, ({ port, ways, place }) => {
      const adapter = pciDeviceAt(cohort, node, port.pciAddress);
      const { width, speedGTps, maxWidth, maxSpeedGTps } = adapter?.link ?? {};
      const rateGbps = capacityGbpsOf(port);
      if (!adapter || !width || !speedGTps || !rateGbps) return 'its PCIe link is not shown';
      const observed = Math.floor(capacityGbps(width, speedGTps));
      const degraded = width < (maxWidth ?? 0) || speedGTps < (maxSpeedGTps ?? 0);
      // A switch's narrow uplink slows copies to and from the host, but not the path to a GPU beside the adapter.
      const narrowBridge = adapter.path.find((address) => {
        const link = cohort.factsOf(node).pci?.value?.bridges[address]?.link;
        return link?.width && link.width < Math.min(width, link.maxWidth ?? 0);
      });
      const gpuNuma = pciDeviceAt(cohort, node, ways[0]?.gpuAddress ?? null)?.numaNode ?? null;
      return [
        observed < rateGbps &&
          codes.at(degraded ? 'fail' : 'warn', 'rdma.pcie', {
            ...place,
            observed,
            expected: rateGbps,
            unit: 'Gb/s',
            message: `${port.name} is on x${width} at ${speedGTps} GT/s, which carries ${observed} of its ${rateGbps} Gb/s`,
          }),
        narrowBridge &&
          codes.warn('rdma.pcie', {
            ...place,
            message: `the PCIe link at ${narrowBridge}, above ${port.name}, has lost lanes`,
          }),
        gpuNuma !== null &&
          adapter.numaNode !== null &&
          gpuNuma !== adapter.numaNode &&
          codes.warn('rdma.numa', {
            ...place,
            message: `${port.name} is on NUMA node ${adapter.numaNode}, and its GPU on ${gpuNuma}`,
          }),
      ];
    });
  },
});
