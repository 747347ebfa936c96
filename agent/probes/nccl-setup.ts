import { parseNcclConf } from '../../shared/formats/nccl-conf.ts';
import type { Probe } from './probe.ts';

export const probeNcclSetup: Probe<'ncclSetup'> = async (reader) => {
  const { library, env } = reader.config.nccl;
  // Only the library itself knows: one inside a Python environment has no version in its name. No GPU is touched.
  const worker = reader.host.startWorker(env);
  const deadlineMs = reader.config.commandDeadlineSeconds * 1000;
  const [{ ending, text }, conf] = await Promise.all([
    worker.request({ type: 'nccl-version', ncclLibrary: library }, { deadlineMs }).finally(worker.kill),
    reader.text('/etc/nccl.conf'),
  ]);
  reader.keep(`${library}: ${text}\n`);
  return {
    value: {
      version: ending === 'finished' ? text : null,
      fileSettings: parseNcclConf(conf ?? ''),
      agentSettings: Object.fromEntries(Object.entries(env).filter(([name]) => name.startsWith('NCCL_'))),
    },
  };
};
