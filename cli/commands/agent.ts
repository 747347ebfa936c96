import { runAgentDaemon } from '../../agent/daemon.ts';
import { parseAddress } from '../../shared/address.ts';
import { EXIT, type ExitCode, stopSignal } from '../exit.ts';
import { assertNodeName, configuredLog, requiredSetting } from '../settings.ts';
import { agentStatusOf, connectServiceManager } from '../systemd.ts';
import type { NodeFlags } from '../this-node.ts';
import { readAgentSettings, thisNode } from '../this-node.ts';
import { readUserText } from '../user-files.ts';

/** A server that is down must not hold up every node's boot. */
const READY_ANYWAY_MS = 5000;

export async function agent(flags: NodeFlags): Promise<ExitCode> {
  const read = readAgentSettings(flags);
  const { settings } = read;
  const node = thisNode(flags, read);
  assertNodeName(node.name);
  const { joinTokenFile, advertise } = settings;
  const options = {
    dataDir: requiredSetting(settings.dataDir, 'dataDir', 'agent'),
    listen: parseAddress(requiredSetting(settings.listen, 'listen', 'agent')),
    serverUrl: requiredSetting(settings.server, 'server', 'agent'),
    advertise: advertise === undefined ? undefined : parseAddress(advertise, 0),
    readJoinToken: joinTokenFile === undefined ? undefined : () => readUserText(joinTokenFile).trim(),
    log: configuredLog(settings),
    signal: stopSignal(),
  };
  const manager = connectServiceManager(options.log);
  const cancelWait = node.host.clock.after(READY_ANYWAY_MS, () =>
    manager.ready(agentStatusOf('waiting', `by ${options.serverUrl}`)),
  );
  const onListed = () => {
    cancelWait();
    manager.ready(agentStatusOf('listed', `${node.name} by ${options.serverUrl}`));
  };
  await runAgentDaemon({ ...node, ...options, onListed });
  return EXIT.ok;
}
