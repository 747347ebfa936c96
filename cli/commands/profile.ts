import { stringify } from 'yaml';
import { BUILT_IN_NAMES, builtInProfile } from '../../server/profiles/resolve.ts';
import { profileJsonSchema } from '../../server/profiles/schema.ts';
import { expandHostlist } from '../../shared/hostlist.ts';
import { clientFromEnvironment } from '../client.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { loadProfile } from '../load-profile.ts';
import { printJson, printLines, table } from '../output/text.ts';

interface Flags {
  json?: boolean;
}

function print(profile: object, { json }: Flags): ExitCode {
  if (json) printJson(profile);
  else printLines([stringify(profile, { lineWidth: 120 }).trimEnd()]);
  return EXIT.ok;
}

export async function listProfiles(flags: Flags): Promise<ExitCode> {
  const profiles = BUILT_IN_NAMES.map(builtInProfile).map(({ name, description = '' }) => ({ name, description }));
  if (flags.json) printJson({ profiles });
  else printLines(table(profiles.map(({ name, description }) => [name, description])));
  return EXIT.ok;
}

export const showProfile = async (nameOrFile: string, flags: Flags): Promise<ExitCode> =>
  print(loadProfile(nameOrFile), flags);

export const printProfileSchema = async (): Promise<ExitCode> => print(profileJsonSchema(), { json: true });

export async function validateProfiles(files: string[]): Promise<ExitCode> {
  for (const file of files) printLines([`${file}: ${loadProfile(file).name} is valid`]);
  return EXIT.ok;
}

export async function learnProfile(hostlist: string, flags: Flags & { name: string }): Promise<ExitCode> {
  const nodes = expandHostlist(hostlist);
  return print(await clientFromEnvironment().draftProfile(flags.name, nodes), flags);
}
