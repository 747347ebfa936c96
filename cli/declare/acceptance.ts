import type { Command } from 'commander';
import type { Action } from './options.ts';
import { jsonOption } from './options.ts';

const load = () => import('../commands/delivery.ts');

const withOutputOptions = (command: Command): Command =>
  command
    .option('--format <FORMAT>', "html, json, junit, csv or bundle (default: by the output's extension, or html)")
    .option('--output <FILE>', 'where to write it (default: standard output)')
    .option('--node <NAME>', 'of this node alone, as a return ticket');

const withTerms = (command: Command): Command =>
  command
    .argument('<NAME>')
    .option('--nodes <HOSTLIST>', 'the nodes expected')
    .option('--csv <FILE>', "in place of --nodes: the vendor's list, with serials")
    .option('--profile <P>', "a built-in profile's name, or a YAML file (default: that of the nodes' last run)")
    .option('--agree-provisional', "take the profile's provisional limits as agreed, at their present values")
    .option('--plan <PLAN>', 'standard or burn-in')
    .option('--duration <DURATION>', 'of the burn-in, such as 24h')
    .option('--pairs <WHICH>', "all makes every pair a term, and needed does not (default: the profile's)")
    .option('--min-accepted <COUNT>', 'how many nodes must pass, or all (default: all)')
    .option(
      '--min-all-nodes <GBPS>',
      'the floor of the all-reduce bus bandwidth of all nodes together, in GB/s, or none',
    )
    .option('--description <TEXT>', 'such as the vendor and the order')
    .addOption(jsonOption());

const RUN_HELP = "a run's id; latest; or a delivery's name, for its all-node run";

/** The commands of a buyer. */
export function declareAcceptance(program: Command, action: Action): void {
  withOutputOptions(program.command('report'))
    .description("write a run's report, or its signed bundle of evidence")
    .argument('<RUN>', RUN_HELP)
    .option('--profile <P>', 'judge its evidence under this profile instead')
    .action(action(async () => (await import('../commands/report.ts')).report));

  program
    .command('verify')
    .description('check that a bundle is as the server signed it; needs no server')
    .argument('<BUNDLE>', 'the file, or its unpacked folder')
    .option('--ca <FILE>', "the server's ca.pem (default: GPUGATE_CA)")
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/verify.ts')).verify));

  program
    .command('judge')
    .description("judge a past run's evidence under another profile; changes nothing")
    .argument('<RUN>', RUN_HELP)
    .requiredOption('--profile <P>', "a built-in profile's name, or a YAML file")
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/compare.ts')).judge));

  program
    .command('diff')
    .description('show what changed from one run to another')
    .argument('<RUN>', RUN_HELP)
    .argument('[LATER]', 'the same', 'latest')
    .option('--threshold <PERCENT>', 'the least change of a figure that is listed (default: 10)')
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/compare.ts')).diff));

  program
    .command('audit')
    .description('show who changed what, the newest first')
    .argument('[TEXT]', 'only entries that hold it')
    .option('--since <DURATION>', 'such as 12h or 7d')
    .option('--limit <COUNT>', 'how many entries', '100')
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/audit.ts')).audit));

  declareDelivery(program.command('delivery').description('accept a purchase against its terms'), action);
}

function declareDelivery(delivery: Command, action: Action): void {
  withTerms(delivery.command('create'))
    .description('record the terms')
    .action(action(async () => (await load()).createDelivery));
  withTerms(delivery.command('amend'))
    .description('change some of the terms')
    .action(action(async () => (await load()).amendDelivery));
  delivery
    .command('list')
    .description('list deliveries')
    .addOption(jsonOption())
    .action(action(async () => (await load()).listDeliveries));
  delivery
    .command('status')
    .description('say whether the terms are met, and what is left to do')
    .argument('<NAME>')
    .addOption(jsonOption())
    .action(action(async () => (await load()).deliveryStatus));
  delivery
    .command('run')
    .description('test its nodes under its terms, and then show its status')
    .argument('<NAME>')
    .argument('[HOSTLIST]', 'default: all of them that have joined')
    .option('--plan <PLAN>', "for this run, in place of the terms' plan")
    .option('--engine <ENGINE>', "worker, or nccl-tests for the site's own binaries (default: worker)")
    .option('--pairs <WHICH>', 'needed, or all for the full matrix (default: needed)')
    .option('--detach', "print the run's id, and do not wait")
    .addOption(jsonOption())
    .action(action(async () => (await load()).runDelivery));
  withOutputOptions(delivery.command('report'))
    .description('write its report, or its signed bundle of evidence')
    .argument('<NAME>')
    .action(action(async () => (await import('../commands/report.ts')).deliveryReport));
  delivery
    .command('sign')
    .description('accept it for good, and freeze its evidence')
    .argument('<NAME>')
    .option('--by <PERSON>', "who signs (default: the token's name)")
    .option('--note <TEXT>', 'printed on the report')
    .option('--revision <ID>', 'from the status or report that was read: sign only if nothing has changed since')
    .addOption(jsonOption())
    .action(action(async () => (await load()).signDelivery));
  delivery
    .command('delete')
    .description('give up a delivery that is not signed; its runs stay')
    .argument('<NAME>')
    .action(action(async () => (await load()).deleteDelivery));
}
