import { compareVersions } from '../../../shared/versions.ts';
import { requiresGpuDirect } from '../kit/nccl/limits.ts';
import { defineCheck } from '../model/check.ts';
import { needsGpus } from '../model/hardware.ts';
import { defineCodes, outcome, skip } from '../model/outcome.ts';

const DMA_BUF_KERNEL = '5.12';

const codes = defineCodes({
  'gpudirect.prerequisites': {
    meaning: "Neither nvidia_peermem nor DMA-BUF seems to be there. It only warns, since NCCL's own log decides",
    remedy: 'Load nvidia_peermem, or use the open driver on Linux 5.12 or later.',
  },
});

export const gpudirect = defineCheck({
  id: 'gpudirect',
  summary: 'The node has what GPUDirect RDMA needs.',
  needs: ['host'],
  dependsOn: ['gpu.driver'],
  limits: [],
  codes: [codes],
  requiredBy: (profile) => needsGpus(profile) && requiresGpuDirect(profile),
  judge({ facts }) {
    const { peermemLoaded, openDriver } = facts.host.gpuDirect;
    const hasDmaBuf = openDriver && compareVersions(facts.host.kernel ?? '0', DMA_BUF_KERNEL) >= 0;
    if (peermemLoaded || hasDmaBuf) return [outcome([])];
    if (peermemLoaded === null) return [skip("the kernel's modules cannot be read")];
    return [
      outcome([
        codes.warn('gpudirect.prerequisites', {
          message: 'nvidia_peermem is not loaded, and the driver or kernel lacks DMA-BUF',
        }),
      ]),
    ];
  },
});
