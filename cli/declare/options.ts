import { type Command, Option } from 'commander';
import type { ExitCode } from '../exit.ts';

/** Makes a handler that loads its command only when asked for, and keeps its exit code. */
export type Action = <Args extends unknown[]>(
  load: () => Promise<(...args: Args) => Promise<ExitCode>>,
) => (...args: Args) => Promise<void>;

export const collect = (value: string, earlier: string[] = []) => [...earlier, value];

export const jsonOption = () => new Option('--json', 'print JSON');
export const hostRootOption = () =>
  new Option('--host-root <DIR>', "where the machine's sys, proc, dev and etc are found (default: /)");
export const storageOption = () =>
  new Option(
    '--storage <NAME=DIR>',
    'a folder for fio to test, under the name that the profile uses; repeatable',
  ).argParser(collect);
export const agentConfigOption = () =>
  new Option('--config <FILE>', "the agent's config (default: /etc/gpugate/agent.yaml, if it exists)");

/** What `check` and `run` share. cli/run-options.ts reads them. */
export const withRunOptions = (command: Command): Command =>
  command
    .option('--profile <P>', "a built-in profile's name, or a YAML file (default: chosen from the hardware)")
    .option('--plan <PLAN>', 'quick, standard or burn-in', 'standard')
    .option('--duration <DURATION>', "of a burn-in, such as 30m or 24h (default: the profile's least, or 24h)")
    .option(
      '--only <CHECKS>',
      'run only these benchmark checks, and those that they depend on, such as rail,gpu.matrix',
    )
    .option('--engine <ENGINE>', "worker, or nccl-tests for the site's own binaries (default: worker)");
