import type { KernelEvent } from '../../shared/facts/kernel-log.ts';
import { parseKernelLog } from '../../shared/formats/kernel-log.ts';
import type { Probe } from './probe.ts';

const keyOf = ({ kind, code, pciAddress, level, topic }: KernelEvent) => [kind, code, pciAddress, level, topic].join();

/** Reads from the start of this boot, as far as the kernel's ring buffer still reaches. */
export const probeBootLog: Probe<'bootLog'> = async (reader) => {
  const { value, error } = await reader.host.files.read('/dev/kmsg');
  if (error) return { error };
  const text = value.toString();
  reader.keep(text);
  const bootId = await reader.text('/proc/sys/kernel/random/boot_id');
  const known = new Map(
    reader.logAtEnrolment?.bootId === bootId ? reader.logAtEnrolment.events.map((event) => [keyOf(event), event]) : [],
  );

  const events = (parseKernelLog(text)?.events ?? []).map((event) => {
    const then = known.get(keyOf(event));
    return {
      ...event,
      beforeEnrolment: then !== undefined && event.lastUptimeUs === then.lastUptimeUs && event.count <= then.count,
    };
  });
  return { value: { bootId, wrapped: /^\d+,[1-9]/.test(text), events } };
};
