import { dirname, join } from 'node:path';
import type { AgentConfig } from '../config.ts';

const MAJOR_VERSIONS = [13, 12, 11];

/** Where cuBLAS may be, newest first. pip puts it beside NCCL, under a folder that depends on its version. */
export function cublasCandidates({
  cublas: { library: named },
  nccl: { library: ncclLibrary },
}: AgentConfig): string[] {
  if (named) return [named];
  const beside = ncclLibrary.includes('/')
    ? ['.', '../../cublas/lib', '../../cu13/lib'].map((to) => join(dirname(ncclLibrary), to))
    : [];
  return [...beside, '', '/usr/local/cuda/lib64'].flatMap((folder) =>
    MAJOR_VERSIONS.map((major) => join(folder, `libcublas.so.${major}`)),
  );
}
