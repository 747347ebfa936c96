import { Command } from 'commander';
import { VERSION } from '../shared/version.ts';
import { declareAcceptance } from './declare/acceptance.ts';
import { declareAdministration } from './declare/administration.ts';
import { declareOperations } from './declare/operations.ts';
import type { Action } from './declare/options.ts';
import { declareProfiles } from './declare/profiles.ts';
import { declareTesting } from './declare/testing.ts';
import { EXIT, type ExitCode } from './exit.ts';

const ENVIRONMENT_HELP = `
Clients read GPUGATE_URL, GPUGATE_TOKEN and GPUGATE_CA (a file).
Exit codes: 0 all accepted, 1 something failed, 2 wrong usage or input, 3 no verdict.`;

const GROUPS = {
  'Without a server': declareTesting,
  'Testing a fleet': declareOperations,
  'Reports and deliveries': declareAcceptance,
  'Profiles and topology': declareProfiles,
  Administration: declareAdministration,
};

/** Each subcommand is loaded only when asked for: an agent never loads SQLite, and `status` never loads gRPC. */
export async function runProgram(argv: string[]): Promise<ExitCode> {
  let exitCode: ExitCode = EXIT.ok;
  const action: Action =
    <Args extends unknown[]>(load: () => Promise<(...args: Args) => Promise<ExitCode>>) =>
    async (...args: Args) => {
      exitCode = await (await load())(...args);
    };

  await programOf(action).parseAsync(argv);
  return exitCode;
}

export function programOf(action: Action): Command {
  const program = new Command('gpugate')
    .description('Decides whether each node of a GPU cluster is fit for work, and proves it.')
    .version(VERSION)
    .addHelpText('after', ENVIRONMENT_HELP)
    .exitOverride();

  for (const [heading, declare] of Object.entries(GROUPS)) declare(program.commandsGroup(`${heading}:`), action);

  return program.helpCommand(true);
}
