import { roundTo } from '../../shared/stats.ts';
import { GiB } from '../../shared/units.ts';
import type { Probe } from './probe.ts';

const MAX_MOUNTS = 128;
/** The kernel's own trees, and those that container runtimes and snaps fill by the hundred. */
const UNINTERESTING =
  /^\/(proc|sys|snap|run|dev(?!\/shm$))(\/|$)|^\/var\/lib\/(docker|containerd|kubelet|containers)\/./;

export const probeMounts: Probe<'mounts'> = async (reader) => {
  const table = await reader.text('/proc/mounts');
  if (table === null) return { error: { cause: 'unreadable', message: '/proc/mounts cannot be read' } };
  // A later mount hides an earlier one in the same place.
  const byPath = new Map(
    table.split('\n').map((line) => {
      const [, escaped = '', type = '', options = ''] = line.split(' ');
      const path = escaped.replace(/\\([0-7]{3})/g, (_, octal: string) =>
        String.fromCharCode(Number.parseInt(octal, 8)),
      );
      return [path, { path, type, readOnly: options.split(',').includes('ro') }];
    }),
  );
  const mounts = [...byPath.values()]
    .filter(({ path }) => path && !UNINTERESTING.test(path))
    .map(async (mount, index) => {
      // Asking an automount point would mount it.
      const free = index < MAX_MOUNTS && mount.type !== 'autofs' ? await reader.host.files.freeBytes(mount.path) : null;
      return {
        ...mount,
        freeGiB: free?.value === undefined ? null : roundTo(free.value / GiB, 1),
        hung: free?.error?.cause === 'timeout',
      };
    });
  return { value: { mounts: await Promise.all(mounts) } };
};
