import type { Command } from 'commander';
import { Option } from 'commander';
import type { Action } from './options.ts';
import { agentConfigOption, collect, hostRootOption, jsonOption, storageOption } from './options.ts';

const SETTINGS_HELP = `
Each flag is also a variable and a key of the config: --data-dir, then GPUGATE_DATA_DIR, then dataDir.`;

const withServerSettings = (command: Command): Command =>
  command
    .option('--data-dir <DIR>', 'its database and keys; the first start writes admin.token and ca.pem')
    .option('--listen <HOST:PORT>', 'plain HTTP on a loopback address, and HTTPS on any other')
    .option('--tls-name <NAME>', 'another name or address for its certificate (repeatable)', collect)
    .option('--tls-cert <FILE>', "the site's own certificate for REST")
    .option('--tls-key <FILE>', 'the key of that certificate');

const withAgentSettings = (command: Command): Command =>
  command
    .option('--data-dir <DIR>', 'its key and certificate')
    .option('--listen <HOST:PORT>', 'for gRPC')
    .option('--server <URL>', 'the server to join')
    .option('--name <NAME>', "this node's name (default: the short host name)")
    .option('--join-token-file <FILE>', 'needed the first time only')
    .option('--advertise <HOST[:PORT]>', 'where the server dials this agent (default: where it listens, or joins from)')
    .addOption(hostRootOption());

const withLogSettings = (command: Command): Command =>
  command
    .option('--log-level <LEVEL>', 'debug, info, warn, error or silent (default: GPUGATE_LOG, or info)')
    .option('--log-format <FORMAT>', 'json or journal (default: journal under systemd, otherwise json)')
    .addHelpText('after', SETTINGS_HELP);

const serverConfigOption = () =>
  new Option('--config <FILE>', "the server's config (default: /etc/gpugate/server.yaml, if it exists)");

/** An agent idles beside every job, and its own speed hardly matters. This must come before its code is loaded. */
async function favourMemory(): Promise<void> {
  const { setFlagsFromString } = await import('node:v8');
  for (const flag of ['--optimize-for-size', '--semi-space-growth-factor=1', '--no-turbofan', '--no-sparkplug'])
    setFlagsFromString(flag);
}

/** The daemons, and the commands that set them up. */
export function declareAdministration(program: Command, action: Action): void {
  withLogSettings(withServerSettings(program.command('server')))
    .description('coordinate runs, and answer over REST')
    .addOption(serverConfigOption())
    .action(action(async () => (await import('../commands/server.ts')).server));

  withLogSettings(withAgentSettings(program.command('agent')))
    .description("serve this node's probes and benchmarks to the server")
    .addOption(agentConfigOption())
    .addOption(storageOption())
    .hook('preAction', favourMemory)
    .action(action(async () => (await import('../commands/agent.ts')).agent));

  program
    .command('doctor')
    .description('say what would spoil a run or leave a node unguarded, and how to fix it')
    .argument('[HOSTLIST]', 'default: every node')
    .addOption(jsonOption())
    .action(action(async () => (await import('../commands/doctor.ts')).doctor));

  program
    .command('remove')
    .description("revoke nodes' keys, and free their names for reimaged nodes")
    .argument('<HOSTLIST>')
    .action(action(async () => (await import('../commands/remove.ts')).remove));

  program
    .command('kubernetes')
    .description("what the Helm chart's jobs run")
    .command('clean')
    .description("from within a pod, take gpugate's taints, labels and conditions off every node")
    .option('--expired', 'only the holds of rolling runs that have expired')
    .action(action(async () => (await import('../commands/kubernetes.ts')).clean));

  const onDataDir = (name: string, description: string) =>
    program
      .command(name)
      .description(description)
      .option('--data-dir <DIR>', "the server's (default: as in its config)")
      .addOption(serverConfigOption());
  onDataDir('backup', "save the server's database and CA, while it runs; prints the file's name")
    .option('--output <FILE>', 'default: gpugate-TIME.tar.gz')
    .action(action(async () => (await import('../commands/backup.ts')).backup));
  onDataDir('restore', 'check a backup, and unpack it into an empty data directory')
    .argument('<FILE>')
    .action(action(async () => (await import('../commands/backup.ts')).restore));

  declareSetup(program.command('setup').description('write config, units and hooks; safe to repeat'), action);
  declareTokens(program.command('token').description('manage tokens'), action);
}

function declareSetup(setup: Command, action: Action): void {
  const part = (name: string, description: string) =>
    setup
      .command(name)
      .description(description)
      .option('--dry-run', 'show what would change, and change nothing')
      .option('--root <DIR>', "write the files under DIR, such as a node's image, and run nothing");
  withServerSettings(part('server', 'set the server up under systemd, by default on 0.0.0.0:7400')).action(
    action(async () => (await import('../commands/setup-server.ts')).setupServer),
  );
  withAgentSettings(part('agent', "set this node's agent up under systemd, by default on 0.0.0.0:7401")).action(
    action(async () => (await import('../commands/setup-agent.ts')).setupAgent),
  );
  part('slurm', "install Slurm's prolog and health check on this node, and print the lines for slurm.conf")
    .option('--token-file <FILE>', 'a read token, which is copied; needed the first time')
    .option('--server <URL>', "default: the agent's")
    .option(
      '--ca <FILE>',
      "for a server with the site's own certificate; '' for the system's roots (default: the agent's ca.pem)",
    )
    .option('--on-outage <CHOICE>', 'with the server down: saved, for the last known answer, or deny (default: saved)')
    .option(
      '--ask <CHOICE>',
      "when the prolog asks the server: always, or when-stale, if the agent's answer is not current (default: when-stale)",
    )
    .option('--next-prolog <PROGRAM>', "the site's own prolog, to run after ours")
    .option('--next-health-check <PROGRAM>', "the site's own health check, to run after ours")
    .action(action(async () => (await import('../commands/setup-slurm.ts')).setupSlurm));
}

function declareTokens(token: Command, action: Action): void {
  const load = () => import('../commands/token.ts');
  token
    .command('create')
    .description('print a new token')
    .requiredOption('--role <ROLE>', 'join, read, operator or admin')
    .option('--lifetime <DURATION>', 'such as 30m, 12h or 90d (default: a day to join, otherwise for ever)')
    .option('--name <NAME>', 'who or what will hold it')
    .action(action(async () => (await load()).createToken));
  token
    .command('list')
    .description('list tokens, without their secrets')
    .addOption(jsonOption())
    .action(action(async () => (await load()).listTokens));
  token
    .command('revoke')
    .description('revoke a token')
    .argument('<ID>', 'its id, or the token itself')
    .action(action(async () => (await load()).revokeToken));
}
