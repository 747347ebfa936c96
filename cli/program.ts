import { Command, Option } from 'commander';
import { VERSION } from '../shared/version.ts';
import { EXIT, type ExitCode } from './exit.ts';

const ENVIRONMENT_HELP = `
Clients read GPUGATE_URL, GPUGATE_TOKEN and GPUGATE_CA (a file).
Exit codes: 0 all accepted, 1 something failed, 2 wrong usage or input, 3 no verdict.`;

const profileOption = () =>
  new Option('--profile <P>', "a built-in profile's name, or a YAML file (default: chosen from the hardware)");
const planOption = () => new Option('--plan <PLAN>', 'quick or standard').default('standard');
const jsonOption = () => new Option('--json', 'print JSON');
const hostRootOption = () =>
  new Option('--host-root <DIR>', "where the machine's sys, proc, dev and etc are found").default('/');
const agentConfigOption = () =>
  new Option('--config <FILE>', "the agent's config (default: /etc/gpugate/agent.yaml, if it exists)");
const collect = (value: string, earlier: string[] = []) => [...earlier, value];

/** Each subcommand is loaded only when asked for: an agent never loads SQLite, and `status` never loads gRPC. */
export async function runProgram(argv: string[]): Promise<ExitCode> {
  let exitCode: ExitCode = EXIT.ok;
  const action =
    <Args extends unknown[]>(load: () => Promise<(...args: Args) => Promise<ExitCode>>) =>
    async (...args: Args) => {
      exitCode = await (await load())(...args);
    };

  const program = new Command('gpugate')
    .description('Decides whether each node of a GPU cluster is fit for work, and proves it.')
    .version(VERSION)
    .addHelpText('after', ENVIRONMENT_HELP)
    .exitOverride();

  program
    .command('check')
    .description('test this node; needs no server')
    .addOption(profileOption())
    .addOption(planOption())
    .option('--probes-only', 'run no benchmark; safe beside a job')
    .addOption(hostRootOption())
    .addOption(agentConfigOption())
    .addOption(jsonOption())
    .action(action(async () => (await import('./commands/check.ts')).check));

  program
    .command('demo')
    .description('accept a simulated fleet with planted faults')
    .option('--scenario <FILE>', 'the fleet and its faults, as YAML or JSON')
    .option('--json', 'print the run, and exit')
    .action(action(async () => (await import('./commands/demo.ts')).demo));

  program
    .command('server')
    .description('coordinate runs, and answer over REST')
    .requiredOption('--data-dir <DIR>', 'its database and keys; the first start writes admin.token and ca.pem')
    .requiredOption('--listen <HOST:PORT>', 'plain HTTP on a loopback address, and HTTPS on any other')
    .option('--tls-name <NAME>', 'another name or address for its certificate (repeatable)', collect)
    .option('--tls-cert <FILE>', "the site's own certificate for REST")
    .option('--tls-key <FILE>', 'the key of that certificate')
    .option('--config <FILE>', "the server's config (default: /etc/gpugate/server.yaml, if it exists)")
    .action(action(async () => (await import('./commands/server.ts')).server));

  program
    .command('agent')
    .description("serve this node's probes and benchmarks to the server")
    .requiredOption('--data-dir <DIR>', 'its key and certificate')
    .requiredOption('--listen <HOST:PORT>', 'for gRPC')
    .requiredOption('--server <URL>', 'the server to join')
    .option('--name <NAME>', "this node's name (default: the short host name)")
    .option('--join-token-file <FILE>', 'needed the first time only')
    .option('--advertise <HOST[:PORT]>', 'where the server dials this agent (default: the address that it joins from)')
    .addOption(hostRootOption())
    .addOption(agentConfigOption())
    .action(action(async () => (await import('./commands/agent.ts')).agent));

  program
    .command('token')
    .description('manage tokens')
    .command('create')
    .description('print a new token')
    .requiredOption('--role <ROLE>', 'join, read, operator or admin')
    .option('--lifetime <DURATION>', 'such as 30m, 12h or 90d (default: a day to join, otherwise for ever)')
    .action(action(async () => (await import('./commands/token.ts')).createToken));

  program
    .command('run')
    .description('test nodes, and wait for the verdict')
    .argument('[HOSTLIST]', 'such as gpu[001-064]')
    .option('--all', 'every node that has joined')
    .addOption(profileOption())
    .addOption(planOption())
    .option('--detach', "print the run's id, and do not wait")
    .addOption(jsonOption())
    .action(action(async () => (await import('./commands/run.ts')).run));

  program
    .command('cancel')
    .description('cancel a run, and free its nodes')
    .argument('<RUN>', "the run's id")
    .action(action(async () => (await import('./commands/cancel.ts')).cancel));

  program
    .command('status')
    .description("show nodes' verdicts")
    .argument('[HOSTLIST]', 'default: every node')
    .addOption(jsonOption())
    .action(action(async () => (await import('./commands/status.ts')).status));

  program
    .command('inspect')
    .description('read and judge saved tool output')
    .argument(
      '<FILE...>',
      'from nccl-tests, NCCL, nvidia-smi, dcgmi, dmesg, ibstat, perftest, iperf3, ibnetdiscover or Slurm',
    )
    .option('--profile <P>', 'also judge floors and transport, by a built-in profile or a YAML file')
    .addOption(jsonOption())
    .action(action(async () => (await import('./commands/inspect.ts')).inspect));

  const profile = program.command('profile').description('list, show, validate and draft profiles');
  const profileCommands = () => import('./commands/profile.ts');
  profile
    .command('list')
    .description('list the built-in profiles')
    .addOption(jsonOption())
    .action(action(async () => (await profileCommands()).listProfiles));
  profile
    .command('show')
    .description("print a profile whole, with each limit's source")
    .argument('<P>', "a built-in profile's name, or a YAML file")
    .addOption(jsonOption())
    .action(action(async () => (await profileCommands()).showProfile));
  profile
    .command('validate')
    .description('check profiles for mistakes')
    .argument('<FILE...>')
    .action(action(async () => (await profileCommands()).validateProfiles));
  profile
    .command('learn')
    .description('draft a profile from known-good nodes')
    .argument('<HOSTLIST>')
    .option('--name <NAME>', "the profile's name", 'learnt')
    .addOption(jsonOption())
    .action(action(async () => (await profileCommands()).learnProfile));
  profile
    .command('schema')
    .description("print the profiles' JSON Schema")
    .action(action(async () => (await profileCommands()).printProfileSchema));

  await program.parseAsync(argv);
  return exitCode;
}
