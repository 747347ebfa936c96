import type { Command } from 'commander';
import type { Action } from './options.ts';
import { collect, jsonOption, withRunOptions } from './options.ts';

/** The commands of a fleet's daily life. */
export function declareOperations(program: Command, action: Action): void {
  withRunOptions(program.command('run'))
    .description('test nodes, and wait for the verdict')
    .argument('[HOSTLIST]', 'such as gpu[001-064]')
    .option('--all', 'every node that has joined')
    .option('--pairs <WHICH>', 'needed, or all for the full matrix in N-1 rounds (default: needed)')
    .option('--dry-run', 'print the stages, the missing tools and a time estimate, and run nothing')
    .option(
      '--rolling',
      'on a busy Slurm cluster: drain a few nodes, wait for their jobs, test them and give them back',
    )
    .option('--max-out <N>', 'the most nodes that a rolling run drains at once (default: 8)')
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
    .option('--would-deny', 'only those that the gate denies, or would but for observe mode or the cap')
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/status.ts')).status));

  program
    .command('retest')
    .description('run all that nodes still need for a pass, with idle accepted nodes as partners')
    .argument('<HOSTLIST>')
    .option('--plan <PLAN>', 'at least this plan', 'quick')
    .option('--dry-run', 'print the stages and the partners, and run nothing')
    .option('--detach', "print the run's id, and do not wait")
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/run.ts')).retest));

  program
    .command('tune')
    .description("measure NCCL's settings on accepted nodes, and print those that are better; it changes nothing")
    .argument('<HOSTLIST>')
    .option('--budget <DURATION>', 'start no measurement after this long (default: 20m)')
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/tune.ts')).tune));

  program
    .command('history')
    .description('list the nodes and parts that have failed or been suspected, the most often first')
    .argument('[HOSTLIST]', 'default: every node')
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/history.ts')).history));

  program
    .command('repaired')
    .description("record a node's repair, set its past kernel events aside, and start a retest")
    .argument('<NODE>')
    .requiredOption('--note <TEXT>', 'what was done')
    .option('--replaced <OLD=NEW>', 'the serial numbers of a replaced part (repeatable)', collect)
    .option('--wait', "wait for the retest's verdict")
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/maintenance.ts')).repaired));

  program
    .command('maintenance')
    .description('keep anything new from failing nodes, such as during a driver upgrade')
    .argument('<HOSTLIST>')
    .option('--until <WHEN>', 'a duration such as 4h, or a time such as "2027-03-01 18:00"')
    .option('--end', 'end it now')
    .option('--note <TEXT>')
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/maintenance.ts')).maintenance));

  program
    .command('diagnose')
    .description('find the node that a job hung or died of')
    .argument('[HOSTLIST]', "the job's nodes; by default those that Slurm or the log names")
    .option('--job <ID>', "a Slurm job's id")
    .option('--pods <SELECTOR>', "a Kubernetes job's labels, such as job-name=train; it uses your kubectl")
    .option('--namespace <NAME>', 'of those pods')
    .option('--log <FILE>', "the job's output: a file, a folder or an archive (default: Slurm's, if it can be read)")
    .option('--since <TIME>', 'when the job began: a time such as "2027-03-01 18:00", or how long ago, such as 12h')
    .option('--retest', "test the suspects at the job's scale, once its nodes are free")
    .option('--detach', 'do not wait for that test')
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/diagnose.ts')).diagnose));

  program
    .command('quarantine')
    .description('deny the gate for nodes, whatever their status, until they are released')
    .argument('<HOSTLIST>')
    .option('--reason <TEXT>')
    .option('--release', 'end it')
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/maintenance.ts')).quarantine));

  program
    .command('notify')
    .description("the receivers in the server's config")
    .command('test')
    .description('send each a sample')
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/notify.ts')).testNotifications));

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
