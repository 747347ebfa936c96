import { runAgentDaemon } from '../../agent/daemon.ts';
import { parseAddress } from '../../shared/address.ts';
import { InputError } from '../../shared/errors.ts';
import { NODE_NAME, NODE_NAME_RULE } from '../../shared/hostlist.ts';
import { daemonLog } from '../daemon-log.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { stopSignal } from '../signals.ts';
import { type NodeFlags, thisNode } from '../this-node.ts';
import { readUserText } from '../user-files.ts';

interface Flags extends NodeFlags {
  dataDir: string;
  listen: string;
  server: string;
  joinTokenFile?: string;
  advertise?: string;
}

export async function agent(flags: Flags): Promise<ExitCode> {
  const node = thisNode(flags);
  if (!NODE_NAME.test(node.name)) throw new InputError(`"${node.name}" cannot be this node's name: ${NODE_NAME_RULE}`);
  const { joinTokenFile } = flags;
  await runAgentDaemon({
    ...node,
    dataDir: flags.dataDir,
    listen: parseAddress(flags.listen),
    advertise: flags.advertise === undefined ? undefined : parseAddress(flags.advertise, 0),
    serverUrl: flags.server,
    readJoinToken: joinTokenFile === undefined ? undefined : () => readUserText(joinTokenFile).trim(),
    log: daemonLog(),
    signal: stopSignal(),
  });
  return EXIT.ok;
}
