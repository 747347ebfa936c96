import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';

/** It imports nothing of the wheel, and so takes a moment even where PyTorch is installed. */
const FIND_WHEEL = `import importlib.util as u
print(*u.find_spec('nvidia.nccl').submodule_search_locations, sep='\\n')`;

export const activeEnvironment = (): string | undefined => process.env.VIRTUAL_ENV || process.env.CONDA_PREFIX;

/** The Python and the NCCL that a job would get on this node, where they are not the system's. cuBLAS is found beside NCCL. */
export async function findInEnvironment(named: string | undefined): Promise<{ python?: string; nccl?: string }> {
  const prefix = [named, activeEnvironment()].find((folder) => folder && existsSync(folder));
  const python = prefix && [join(prefix, 'bin/python3')].find(existsSync);
  const { stdout } = await promisify(execFile)(python ?? 'python3', ['-c', FIND_WHEEL], { timeout: 20_000 }).catch(
    () => ({
      stdout: '',
    }),
  );
  const folders = [...stdout.split('\n').filter(Boolean), ...(prefix ? [prefix] : [])];
  return { python, nccl: folders.map((folder) => join(folder, 'lib/libnccl.so.2')).find(existsSync) };
}
