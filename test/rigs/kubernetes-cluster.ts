import assert from 'node:assert/strict';
import { execFile, execFileSync, spawn, spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { existsSync, mkdirSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { z } from 'zod';
import { createKubernetesApi } from '../../shared/kubernetes.ts';
import { until } from './cases.ts';
import { HEAD_ADDRESS } from './network.ts';

const API_URL = `https://${HEAD_ADDRESS}`;
const HIERARCHIES = ['cpu', 'cpuacct', 'cpuset', 'memory', 'devices', 'freezer', 'blkio', 'pids', 'systemd'];
/** A kubelet would set these for the whole machine. */
const SYSCTLS =
  'vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes';
export const SLOW = { seconds: 150, everyMs: 300 };

/** The kubelets are set up for cgroup v1, with each controller mounted by itself. */
export const canRunKubelets = () => HIERARCHIES.every((name) => existsSync(`/sys/fs/cgroup/${name}/tasks`));

/** Below this process's own, so that its limits still hold. */
function cgroupsNamed(name: string): string[] {
  return readFileSync('/proc/self/cgroup', 'utf8')
    .split('\n')
    .flatMap((line) => {
      const [, controller, path] = /^\d+:(?:name=)?(\w*):(.*)/.exec(line) ?? [];
      const own = join('/sys/fs/cgroup', controller || 'unified', path ?? '');
      return path && (controller === '' || HIERARCHIES.includes(controller)) && existsSync(own) ? join(own, name) : [];
    });
}

export const removeCgroups = (folder: string, nodes: string[]) =>
  spawnSync('find', [
    ...nodes.flatMap((node) => cgroupsNamed(`${basename(folder)}-${node}`)),
    '-depth',
    '-type',
    'd',
    '-delete',
  ]);

/** A real control plane on the head of an isolated rig. Its API has the address of the `kubernetes` Service. */
export async function startCluster(folder: string) {
  const path = (name: string) => join(folder, name);
  const write = (name: string, content) => {
    writeFileSync(path(name), typeof content === 'string' ? content : JSON.stringify(content));
    return path(name);
  };
  const daemon = (name: string, [program, ...args]: string[]) => {
    const log = openSync(path(`${name}.log`), 'a');
    return spawn(program, args, { cwd: folder, stdio: ['ignore', log, log] });
  };

  execFileSync(
    'openssl',
    `req -x509 -newkey rsa:2048 -nodes -subj /CN=rig -addext subjectAltName=IP:${HEAD_ADDRESS} -keyout api.key -out api.pem`.split(
      ' ',
    ),
    { cwd: folder, stdio: 'ignore' },
  );
  const groups = { admin: 'system:masters', outside: 'system:masters', renter: 'renters' };
  const users = Object.keys(groups);
  for (const user of users) {
    const tokenFile = write(`${user}.token`, randomUUID());
    write(`${user}.conf`, {
      'current-context': 'rig',
      contexts: [{ name: 'rig', context: { cluster: 'rig', user } }],
      clusters: [{ name: 'rig', cluster: { server: API_URL, 'certificate-authority': path('api.pem') } }],
      users: [{ name: user, user: { tokenFile } }],
    });
  }
  write(
    'users.csv',
    users.map((user) => `${readFileSync(path(`${user}.token`))},${user},${user},${groups[user]}\n`).join(''),
  );
  write('audit.json', {
    apiVersion: 'audit.k8s.io/v1',
    kind: 'Policy',
    rules: [{ level: 'Metadata', users: ['outside'] }],
  });
  const accessOf = (user: string) => ({ url: API_URL, tokenFile: path(`${user}.token`), caFile: path('api.pem') });
  const envOf = (user: string) => ({ PATH: process.env.PATH, HOME: folder, KUBECONFIG: path(`${user}.conf`) });
  const api = createKubernetesApi(accessOf('admin'));
  const get = (what: string) => api.call('GET', what, z.any());

  const attempt = ([program, ...args]: string[], user = 'admin', input = '') =>
    new Promise<{ code: unknown; stdout: string; stderr: string }>((resolve) =>
      execFile(program, args, { env: envOf(user) }, (error, stdout, stderr) =>
        resolve({ code: error?.code ?? 0, stdout: stdout.trim(), stderr }),
      )
        .stdin.on('error', () => {})
        .end(input),
    );
  async function run(line: string[], input = '') {
    const { code, stdout, stderr } = await attempt(line, 'admin', input);
    assert.equal(code, 0, `${line.join(' ')}\n${stdout}\n${stderr}`);
    return stdout;
  }

  let apiServer;
  async function startApi() {
    const flags = `--etcd-servers=http://127.0.0.1:2379 --secure-port=443 --advertise-address=${HEAD_ADDRESS}
      --service-cluster-ip-range=10.77.0.0/29 --tls-cert-file=api.pem --tls-private-key-file=api.key
      --token-auth-file=users.csv --authorization-mode=RBAC --allow-privileged --service-account-issuer=${API_URL}
      --service-account-key-file=api.key --service-account-signing-key-file=api.key
      --kubelet-preferred-address-types=InternalIP --audit-policy-file=audit.json --audit-log-path=audit.log`;
    apiServer = daemon('api', ['kube-apiserver', ...flags.split(/\s+/)]);
    await until(
      'the API is ready',
      () =>
        get('/readyz').then(
          () => true,
          () => false,
        ),
      SLOW,
    );
  }

  daemon('etcd', [
    'etcd',
    '--data-dir=/run/etcd',
    '--advertise-client-urls=http://127.0.0.1:2379',
    '--listen-client-urls=http://127.0.0.1:2379',
  ]);
  await startApi();
  const alone = ['--kubeconfig=admin.conf', '--leader-elect=false', '--secure-port=0'];
  daemon('scheduler', ['kube-scheduler', ...alone]);
  daemon('controllers', [
    'kube-controller-manager',
    ...alone,
    '--root-ca-file=api.pem',
    '--service-account-private-key-file=api.key',
    '--node-monitor-grace-period=24h',
    '--flex-volume-plugin-dir=/run/flex',
  ]);
  await until(
    'the controllers run',
    () => get('/api/v1/namespaces/default/serviceaccounts/default').catch(() => null),
    SLOW,
  );

  // In the place of both DNS and kube-proxy: a Service's name gives the address of its ready pod.
  const dns = createSocket('udp4').on('message', async (query, client) => {
    const question = query.subarray(12, query.indexOf(0, 12) + 5);
    const [service, namespace, ...rest] =
      question
        .subarray(0, -5)
        .toString('latin1')
        .match(/[a-z][a-z\d-]*/g) ?? [];
    const endpoints =
      rest.join('.') === 'svc.cluster.local' &&
      (await get(`/api/v1/namespaces/${namespace}/endpoints/${service}`).catch(() => null));
    const ip = endpoints?.subsets?.[0].addresses?.[0].ip;
    const answer =
      ip && question.readUInt16BE(question.length - 4) === 1
        ? [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, ...ip.split('.')]
        : [];
    const head = [query[0], query[1], 0x85, ip ? 0x80 : 0x83, 0, 1, 0, Math.sign(answer.length), 0, 0, 0, 0];
    dns.send(Buffer.from([...head, ...question, ...answer]), client.port, client.address);
  });
  dns.bind(53, HEAD_ADDRESS);

  /** Its /var/lib is the folder NODE/lib. */
  async function startKubelet(node: string, nodes: string[], network, images: string[]) {
    const subnetOf = (name: string) => `10.77.${1 + nodes.indexOf(name)}.0/24`;
    for (const name of ['lib', 'log', 'cni']) mkdirSync(path(`${node}/${name}`), { recursive: true });
    for (const from of [[], ...nodes.filter((other) => other !== node).map((other) => ['-n', other])])
      execFileSync('ip', [...from, 'route', 'add', subnetOf(node), 'via', network.addressOf(node)]);
    const ipam = { type: 'host-local', subnet: subnetOf(node), routes: [{ dst: '10.77.0.0/16' }] };
    write(`${node}/cni/pods.conflist`, {
      cniVersion: '0.4.0',
      name: 'pods',
      plugins: [{ type: 'ptp', mtu: 1400, ipam }],
    });
    write(
      `${node}/containerd.toml`,
      `version = 2
      disabled_plugins = ["io.containerd.internal.v1.opt"]
      [plugins."io.containerd.grpc.v1.cri"]
      sandbox_image = "localhost/pause:1"
      restrict_oom_score_adj = true
      cni = { bin_dir = "/usr/lib/cni", conf_dir = "${path(`${node}/cni`)}" }`,
    );
    write(`${node}/kubelet.json`, {
      apiVersion: 'kubelet.config.k8s.io/v1beta1',
      kind: 'KubeletConfiguration',
      authentication: { anonymous: { enabled: true } },
      authorization: { mode: 'AlwaysAllow' },
      clusterDNS: [HEAD_ADDRESS],
      clusterDomain: 'cluster.local',
      resolvConf: '',
      failCgroupV1: false,
      failSwapOn: false,
      makeIPTablesUtilChains: false,
      oomScoreAdj: 0,
      imageGCHighThresholdPercent: 100,
      evictionHard: { 'memory.available': '50Mi' },
      volumePluginDir: '/var/lib/flex',
    });
    const cgroups = cgroupsNamed(`${basename(folder)}-${node}`);
    for (const cgroup of cgroups) {
      mkdirSync(cgroup);
      for (const file of ['cpuset.cpus', 'cpuset.mems'].filter((each) => existsSync(join(cgroup, each))))
        writeFileSync(join(cgroup, file), readFileSync(join(cgroup, '..', file)));
    }
    const script = write(
      `${node}/boot.sh`,
      `cd ${path(node)}; hostname ${node}
      mount -t tmpfs cgroups /sys/fs/cgroup
      for name in ${HIERARCHIES.join(' ')}; do
        [ $name = systemd ] && option=none,name=systemd || option=$name
        mkdir /sys/fs/cgroup/$name; mount -t cgroup -o $option cgroup /sys/fs/cgroup/$name
      done
      for name in ${SYSCTLS}; do copy=$(basename $name); cat /proc/sys/$name >$copy; mount --bind $copy /proc/sys/$name; done
      mount --bind lib /var/lib; mount --bind log /var/log; mount -t tmpfs run /run; mount --make-rshared /
      mkdir -p /run/nvidia/validations; touch /run/nvidia/validations/toolkit-ready
      containerd --config containerd.toml 2>containerd.log &
      until ctr version >/dev/null 2>&1; do sleep 0.2; done
      for image in ${images.join(' ')}; do ctr --namespace k8s.io images import $image; done
      kubelet --config kubelet.json --kubeconfig ../admin.conf --node-ip ${network.addressOf(node)} --node-labels nvidia.com/gpu.present=true &
      wait`,
    );
    const enter = `${cgroups.map((cgroup) => `echo $$ >${cgroup}/cgroup.procs`).join('; ')}; exec "$@"`;
    const unshare = 'unshare --mount --uts --ipc --cgroup --pid --fork --mount-proc'.split(' ');
    daemon(node, ['sh', '-ec', enter, 'sh', ...network.launcherOf(node), ...unshare, 'sh', '-e', script]);
    const nodePath = `/api/v1/nodes/${node}`;
    await until(
      `${node} is ready`,
      () =>
        get(nodePath).then(
          ({ spec }) => !spec.taints,
          () => false,
        ),
      SLOW,
    );
    await api.write('PATCH', `${nodePath}/status`, { status: { capacity: { 'nvidia.com/gpu': '8' } } });
    await until(`${node} offers GPUs`, async () => (await get(nodePath)).status.allocatable['nvidia.com/gpu'], SLOW);
  }

  return {
    api,
    get,
    path,
    write,
    run,
    attempt,
    accessOf,
    envOf,
    startApi,
    startKubelet,
    kubectl: (line: string, ...more: string[]) => run(['kubectl', ...line.split(' '), ...more]),
    create: (...items) => run(['kubectl', 'create', '-f-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items })),
    stopApi: () => apiServer.kill('SIGKILL') && once(apiServer, 'exit'),
    /** Those of the user `outside`. */
    requests: () =>
      readFileSync(path('audit.log'), 'utf8')
        .split('\n')
        .filter((line) => line.includes('"RequestReceived"'))
        .map((line) => JSON.parse(line)),
  };
}
