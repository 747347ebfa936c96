import { probeFailure } from '../kit/codes.ts';
import { defineCheck } from '../model/check.ts';
import { needsGpus, neverHadGpus } from '../model/hardware.ts';
import { defineCodes, outcome, skip } from '../model/outcome.ts';

/** Slow is not dead: a healthy nvidia-smi can take 30 s. */
const STUCK_MS = 120_000;
const DRIVER_FAULT =
  /couldn't communicate|version mismatch|device handle|No devices were found|Driver Not Loaded|GPU is lost/i;

const codes = defineCodes({
  'gpu.driver': {
    meaning: 'The NVIDIA driver is not loaded, does not match its libraries, or cannot reach the GPUs',
    remedy: 'Look for NVRM lines in the kernel log. After a driver upgrade, reboot.',
  },
  'gpu.driver-stuck': {
    meaning: 'nvidia-smi does not answer: an error at first, and a failure once it has lasted 120 s',
    remedy: 'Look for Xid lines in the kernel log, and reboot. If it is merely slow, turn persistence mode on.',
  },
});

export const gpuDriver = defineCheck({
  id: 'gpu.driver',
  summary: 'The driver answers.',
  needs: [],
  liveFacts: ['gpus', 'pci'],
  dependsOn: [],
  limits: [],
  codes: [codes],
  retracts: (_, hindsight) => neverHadGpus(hindsight),
  judge({ node, profile, cohort }) {
    if (profile.name && !needsGpus(profile)) return [skip('the profile needs no GPU')];
    const { gpus, pci } = cohort.factsOf(node);
    if (gpus?.value) return [outcome([])];
    const error = gpus?.error;
    if (error?.cause === 'timeout') {
      return [
        outcome([
          codes.at((error.stuckMs ?? 0) >= STUCK_MS ? 'fail' : 'error', 'gpu.driver-stuck', { message: error.message }),
        ]),
      ];
    }

    const onBus = pci?.value?.devices.some(({ role }) => role === 'gpu');
    const isDriverFault = error?.cause === 'failed' && DRIVER_FAULT.test(error.message);
    if (isDriverFault && (onBus || needsGpus(profile)))
      return [outcome([codes.fail('gpu.driver', { message: error.message })])];
    const noSignOfGpus = needsGpus(profile) ? onBus === false : !onBus;
    if (noSignOfGpus && (isDriverFault || error?.cause === 'missing')) return [skip('there is no NVIDIA GPU')];
    return [outcome([probeFailure('gpus', error)])];
  },
});
