import type { Command } from 'commander';
import type { Action } from './options.ts';
import { agentConfigOption, hostRootOption } from './options.ts';

const collect = (value: string, earlier: string[] = []) => [...earlier, value];

/** The daemons, and the commands that set them up. */
export function declareAdministration(program: Command, action: Action): void {
  program
    .command('server')
    .description('coordinate runs, and answer over REST')
    .requiredOption('--data-dir <DIR>', 'its database and keys; the first start writes admin.token and ca.pem')
    .requiredOption('--listen <HOST:PORT>', 'plain HTTP on a loopback address, and HTTPS on any other')
    .option('--tls-name <NAME>', 'another name or address for its certificate (repeatable)', collect)
    .option('--tls-cert <FILE>', "the site's own certificate for REST")
    .option('--tls-key <FILE>', 'the key of that certificate')
    .option('--config <FILE>', "the server's config (default: /etc/gpugate/server.yaml, if it exists)")
    .action(action(async () => (await import('../commands/server.ts')).server));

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
    .action(action(async () => (await import('../commands/agent.ts')).agent));

  program
    .command('token')
    .description('manage tokens')
    .command('create')
    .description('print a new token')
    .requiredOption('--role <ROLE>', 'join, read, operator or admin')
    .option('--lifetime <DURATION>', 'such as 30m, 12h or 90d (default: a day to join, otherwise for ever)')
    .action(action(async () => (await import('../commands/token.ts')).createToken));
}
