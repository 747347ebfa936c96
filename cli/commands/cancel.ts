import { clientFromEnvironment } from '../client.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { printLines } from '../output/text.ts';

export async function cancel(id: string): Promise<ExitCode> {
  const run = await clientFromEnvironment().cancel(id);
  printLines([run.state === 'cancelled' ? `Run ${run.id} is cancelled.` : `Run ${run.id} had already ended.`]);
  return EXIT.ok;
}
