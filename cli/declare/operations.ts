import type { Command } from 'commander';
import type { Action } from './options.ts';
import { jsonOption, withRunOptions } from './options.ts';

/** The commands of a fleet's daily life. */
export function declareOperations(program: Command, action: Action): void {
  withRunOptions(program.command('run'))
    .description('test nodes, and wait for the verdict')
    .argument('[HOSTLIST]', 'such as gpu[001-064]')
    .option('--all', 'every node that has joined')
    .option('--pairs <WHICH>', 'needed, or all for the full matrix in N-1 rounds (default: needed)')
    .option('--dry-run', 'print the stages, the missing tools and a time estimate, and run nothing')
    .option('--detach', "print the run's id, and do not wait")
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/run.ts')).run));

  program
    .command('cancel')
    .description('cancel a run, and free its nodes')
    .argument('<RUN>', "the run's id")
    .action(action(async () => (await import('../commands/cancel.ts')).cancel));

  program
    .command('status')
    .description("show nodes' verdicts")
    .argument('[HOSTLIST]', 'default: every node')
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/status.ts')).status));

  declareWaivers(program.command('waiver').description('excuse findings or checks, for a time'), action);
}

function declareWaivers(waiver: Command, action: Action): void {
  const load = () => import('../commands/waiver.ts');
  waiver
    .command('create')
    .description('make a waiver, and print its id')
    .argument('<HOSTLIST>')
    .requiredOption('--code <CODES>', 'finding codes or whole checks, such as rail.bandwidth,nccl.all-nodes')
    .option('--part <PART>', 'only this part, such as mlx5_3:1, "rail 3" or "GPU 2"')
    .requiredOption('--author <NAME>', 'who answers for it')
    .requiredOption('--reason <TEXT>')
    .requiredOption('--expires <WHEN>', 'a duration such as 30d, or a time such as 2027-03-01')
    .addOption(jsonOption())
    .action(action(async () => (await load()).createWaiver));

  waiver
    .command('list')
    .description('show the waivers in force')
    .option('--all', 'expired and revoked ones too')
    .addOption(jsonOption())
    .action(action(async () => (await load()).listWaivers));

  waiver
    .command('revoke')
    .description('end a waiver now')
    .argument('<WAIVER>', "the waiver's id")
    .action(action(async () => (await load()).revokeWaiver));
}
