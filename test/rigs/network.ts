import { execFileSync, spawnSync } from 'node:child_process';

export const HEAD_ADDRESS = '10.77.0.1';
const MTU_BYTES = 9000;

/** Far below what a busy CPU can carry, so that the shaper sets the rate. */
export const HEALTHY_MBPS = 200;

function sh(line: string) {
  const [program, ...args] = line.split(' ');
  execFileSync(program, args, { stdio: 'inherit' });
}

/**
 * Starts the rig again as the first process of new network, mount and pid namespaces, and returns only there.
 * However it ends, the kernel then removes its processes, links, namespace names and scratch files.
 */
export function isolate(): void {
  if (process.env.RIG_ISOLATED !== '1' || process.pid !== 1) {
    const unshare = 'unshare --net --mount --pid --fork --kill-child --mount-proc'.split(' ');
    const { status, error } = spawnSync('setpriv', ['--pdeathsig', 'KILL', ...unshare, ...process.argv], {
      stdio: 'inherit',
      env: { ...process.env, RIG_ISOLATED: '1' },
    });
    if (error) throw error;
    process.exit(status ?? 1);
  }
  sh('mount -n -t tmpfs rig /run');
  process.env.TMPDIR = '/run';
}

/** A bridge, which is also the head's interface, and a namespace for each node. There is no route out. */
export function createNetwork(nodes: string[]) {
  const addressOf = (node: string) => `10.77.0.${11 + nodes.indexOf(node)}`;
  // The two ends of a node's cable, as arguments to ip and tc. Shaping acts on what an end sends.
  const ends = {
    host: (node: string) => ({ namespace: ` -n ${node}`, device: 'eth0' }),
    switch: (node: string) => ({ namespace: '', device: `to-${node}` }),
  };

  function setEnd(node: string, end: keyof typeof ends, { mbps = HEALTHY_MBPS, mtuBytes = MTU_BYTES } = {}) {
    const { namespace, device } = ends[end](node);
    sh(`ip${namespace} link set ${device} mtu ${mtuBytes} up`);
    // The burst lets a link catch up after its sender has waited for a CPU.
    sh(`tc${namespace} qdisc replace dev ${device} root tbf rate ${mbps}mbit burst 1mb latency 50ms`);
  }

  sh('ip link set lo up');
  sh('ip link add switch type bridge');
  for (const node of nodes) {
    sh(`ip netns add ${node}`);
    sh(`ip link add to-${node} master switch type veth peer name eth0 netns ${node}`);
    sh(`ip -n ${node} address add ${addressOf(node)}/24 dev eth0`);
    sh(`ip -n ${node} link set lo up`);
    setEnd(node, 'host');
    setEnd(node, 'switch');
  }
  sh(`ip address add ${HEAD_ADDRESS}/24 dev switch`);
  // The head keeps to small packets, so that it still reaches an agent whose port drops large ones.
  sh('ip link set switch mtu 1400 up');

  return { addressOf, setEnd, launcherOf: (node: string) => ['ip', 'netns', 'exec', node] };
}
