import { serverConfigSchema } from '../../server/config.ts';
import * as backups from '../../server/store/backup.ts';
import { plural } from '../../shared/text.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { printLines } from '../output/text.ts';
import { readSettings, requiredSetting, serverSettingsSchema } from '../settings.ts';

interface Flags {
  config?: string;
}

const dataDirOf = (flags: Flags) =>
  requiredSetting(
    readSettings('server', flags, serverSettingsSchema, serverConfigSchema).settings.dataDir,
    'dataDir',
    'server',
  );

const describe = ({ nodes, runs }: { nodes: number; runs: number }) =>
  `the CA, ${plural(nodes, 'node')} and ${plural(runs, 'run')}`;

export async function backup(flags: Flags & { output?: string }): Promise<ExitCode> {
  const file = flags.output ?? `gpugate-${new Date().toISOString().slice(0, 19).replace(/[-:]/g, '')}Z.tar.gz`;
  const contents = await backups.backUp(dataDirOf(flags), file);
  console.error(`Saved ${describe(contents)}. Keep the file private: it controls the fleet.`);
  printLines([file]);
  return EXIT.ok;
}

export async function restore(file: string, flags: Flags): Promise<ExitCode> {
  const dataDir = dataDirOf(flags);
  printLines([`Restored ${describe(await backups.restore(file, dataDir))} into ${dataDir}.`]);
  return EXIT.ok;
}
