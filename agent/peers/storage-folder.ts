import { join } from 'node:path';
import type { Observed } from '../../shared/facts/index.ts';
import { roundTo } from '../../shared/stats.ts';
import { GiB, KiB } from '../../shared/units.ts';
import type { NodeOptions } from '../config.ts';
import type { Host } from '../host/host.ts';
import { type CommandLine, unparsed } from '../probes/probe.ts';

// The one folder that a storage test writes in. Only other processes touch it, so a hung mount never holds the agent.

const DEADLINE_MS = 30_000;
/** A file system that is filled to the brim is slow, and fails other people's writes. */
const ROOM_FACTOR = 1.25;
const SHARED_TYPES = /^(nfs|lustre|gpfs|beegfs|ceph|wekafs|panfs|cifs|smb|virtiofs|fuse)/;

export function folderIn(host: Host, parent: string, node: string) {
  const path = join(parent, `gpugate-test-${node}`);

  async function run(...[program, ...args]: CommandLine): Promise<Observed<string>> {
    const { value, error } = await host.run({ program, args, deadlineMs: DEADLINE_MS });
    if (error) return { error };
    return value.exitCode === 0 ? { value: value.stdout } : unparsed(program, value);
  }
  const remove = () => run('rm', '-rf', '--one-file-system', path);

  return {
    path,
    remove,

    /** Gives the type of its file system. On one that is shared, every writer needs room. */
    async create(bytes: number, writers: number): Promise<Observed<string>> {
      const removed = await remove();
      const space = removed.error ? removed : await run('df', '-PkT', parent);
      if (space.error) return space;
      const [, type = '', freeKiB = 0] = /(\S+) +\d+ +\d+ +(\d+) +(?:\d+%|-) /.exec(space.value) ?? [];
      const neededBytes = ROOM_FACTOR * bytes * (SHARED_TYPES.test(type) ? writers : 1);
      if (Number(freeKiB) * KiB < neededBytes) {
        const [free, needed] = [Number(freeKiB) * KiB, neededBytes].map((each) => roundTo(each / GiB, 2));
        const message = `${parent} has ${free} GiB free, and the test needs ${needed}: make room, or lower its size in the profile`;
        return { error: { cause: 'failed', message } };
      }
      const made = await run('mkdir', '-m', '700', path);
      return made.error ? made : { value: type };
    },
  };
}

/** What a killed test left behind. Whoever holds the machine may be in the middle of one. */
export async function removeLeftovers({ name, host, config }: NodeOptions): Promise<void> {
  const parents = Object.values(config.storage);
  const unlock = parents.length > 0 && (await host.lock());
  if (!unlock) return;
  await unlock();
  await Promise.all(parents.map((parent) => folderIn(host, parent, name).remove()));
}
