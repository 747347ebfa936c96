import { cleanNodes } from '../../server/schedulers/kubernetes/marks.ts';
import { createKubernetesApi } from '../../shared/kubernetes.ts';
import { plural } from '../../shared/text.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { printLines } from '../output/text.ts';

export async function clean({ expired = false }: { expired?: boolean }): Promise<ExitCode> {
  const changed = await cleanNodes(createKubernetesApi(), expired, Date.now());
  printLines([`Cleaned ${plural(changed.length, 'node')}.`]);
  return EXIT.ok;
}
