// The image and the chart under a real Kubernetes that the rig starts: a control plane, Helm, and two kubelets in network
// namespaces. Each case goes on from the one before. Needs root, containerd, runc, containernetworking-plugins, buildah,
// debootstrap and openssl; and Kubernetes' programs, etcd and helm, on the PATH or in the folder that RIG_KUBERNETES names.

import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { appendFileSync, chmodSync, mkdirSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { VERSION } from '../../shared/version.ts';
import { type Cases, processesOf, runCases, until, verdictsOf } from './cases.ts';
import { debootstrap } from './containers.ts';
import { apiCases, isTainted } from './kubernetes-api.ts';
import { canRunKubelets, removeCgroups, SLOW, startCluster } from './kubernetes-cluster.ts';
import { createNetwork, isolate } from './network.ts';

const NODES = ['n1', 'n2'];
const ALL_PASS = { n1: 'pass', n2: 'pass' };
const IMAGE = `localhost/gpugate:${VERSION}`;
const PROFILE = { gpus: { count: 0 }, rdma: { ports: 0 }, tcp: { minGbps: 0.05 } };
const CHART = resolve('deploy/helm/gpugate');

/** Ours, and one for a pod's sandbox. */
function buildImages(folder: string) {
  const sh = (script: string) => execFileSync('sh', ['-ec', script], { stdio: ['ignore', 'ignore', 'inherit'] });
  sh(
    `${process.execPath} scripts/run-ts.mjs scripts/package/main.ts --fast --tar-only --only=server --output=${folder}`,
  );
  const { GPUGATE_DEBIAN_ROOT: base = join(folder, 'debian') } = process.env;
  if (!process.env.GPUGATE_DEBIAN_ROOT) {
    debootstrap(base, 'bookworm', 'libstdc++6');
    sh(`rm -r ${base}/var/cache/apt/* ${base}/usr/share/doc ${base}/usr/share/locale`);
  }
  const buildah = `buildah --root ${folder}/buildah --runroot ${folder}/buildah-run --storage-driver vfs`;
  sh(`deploy/build-image.sh ${base} ${folder}
    mkdir ${folder}/pause; cp -L --parents /bin/sleep $(ldd /bin/sleep | grep -o '/[^ ]*') ${folder}/pause
    pause=$(${buildah} from scratch); ${buildah} add -q $pause ${folder}/pause /
    ${buildah} config --entrypoint '["/bin/sleep", "infinity"]' $pause
    ${buildah} commit -q $pause docker-archive:${folder}/pause.tar:localhost/pause:1`);
}

if (!process.env.RIG_FOLDER) {
  const folder = mkdtempSync(join(tmpdir(), 'gpugate-rig-'));
  process.once('exit', () => {
    if (canRunKubelets()) removeCgroups(folder, NODES);
    if (!process.env.RIG_KEEP) rmSync(folder, { recursive: true, force: true });
  });
  if (canRunKubelets()) buildImages(folder);
  else console.log('The cases with kubelets need cgroup v1, and are left out.');
  process.env.RIG_FOLDER = folder;
}
isolate();
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));
if (process.env.RIG_KUBERNETES) process.env.PATH = `${process.env.RIG_KUBERNETES}:${process.env.PATH}`;

const network = createNetwork(NODES);
const cluster = await startCluster(process.env.RIG_FOLDER);
const { kubectl, get, path } = cluster;

const helm = (line: string) => cluster.run(['helm', '--namespace=gpugate', ...line.split(' ')]);
const inServer = (line: string) => cluster.attempt(`kubectl -n gpugate exec gpugate-0 -- gpugate ${line}`.split(' '));
async function answerOf(line: string) {
  const { stdout, stderr } = await inServer(`${line} --json`);
  assert.ok(stdout, stderr);
  return JSON.parse(stdout);
}
const statuses = async () =>
  Object.fromEntries((await answerOf('status')).nodes.map(({ name, status }) => [name, status]));
const RUN = 'run --all --profile /etc/gpugate/profiles/site.yaml';
const nodeOf = (node: string) => get(`/api/v1/nodes/${node}`);
const podsOf = async (namespace: string, selector = '') =>
  (await get(`/api/v1/namespaces/${namespace}/pods?labelSelector=${selector}`)).items;
const noPlaceholderIsLeft = () =>
  until('the placeholders are gone', async () => (await podsOf('gpugate', 'gpugate/placeholder')).length === 0, SLOW);
const serverIsReady = () =>
  kubectl('-n gpugate rollout status statefulset/gpugate --timeout=150s').then(() =>
    kubectl('-n gpugate wait --for=condition=Ready pod/gpugate-0 --timeout=150s'),
  );
const logXid = (node: string) =>
  appendFileSync(path(`${node}/lib/host/dev/kmsg`), `4,1,${Date.now()},-;NVRM: Xid (PCI:0000:1b:00): 79, pid=1\n`);

async function marksOf(node: string) {
  const { metadata, spec, status } = await nodeOf(node);
  const condition = status.conditions.find(({ type }) => type === 'GpugateHealthy');
  return [
    metadata.labels['gpugate/status'],
    condition?.status,
    condition?.reason,
    ...(spec.taints ?? []).map(({ key }) => key),
  ]
    .join(' ')
    .trim();
}
const marksBecome = (node: string, marks: string) =>
  until(`${node} is marked`, async () => (await marksOf(node)) === marks, SLOW).catch(async () =>
    assert.equal(await marksOf(node), marks),
  );

async function startPod(name: string, script: string, { gpus = 0, ...spec } = {}) {
  const containers = [
    { name, image: IMAGE, command: ['sh', '-c', script], resources: { limits: { 'nvidia.com/gpu': gpus } } },
  ];
  await cluster.create({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, labels: { job: name } },
    spec: { containers, restartPolicy: 'Never', terminationGracePeriodSeconds: 1, ...spec },
  });
  await until(
    `${name} has started`,
    async () => (await get(`/api/v1/namespaces/default/pods/${name}`)).status.phase !== 'Pending',
    { ...SLOW, everyMs: 100 },
  );
  return get(`/api/v1/namespaces/default/pods/${name}`);
}
const on = (node: string) => ({ nodeSelector: { 'kubernetes.io/hostname': node } });

async function repair(node: string) {
  assert.deepEqual(verdictsOf(await answerOf(`repaired ${node} --note reseated --wait`)), { [node]: 'pass' });
  await marksBecome(node, 'pass True Passed');
}

const values = {
  image: { pullPolicy: 'Never' },
  profiles: { site: PROFILE },
  server: { ...on('n1'), config: { gate: { cap: { count: 2 } } } },
  // Only the kernel's log is made up.
  agent: {
    config: { hostRoot: '/host' },
    volumes: [{ name: 'host', hostPath: { path: '/var/lib/host' } }],
    volumeMounts: [{ name: 'host', mountPath: '/host' }],
  },
};

const WITH_KUBELETS: Cases = {
  async 'helm install leads to joined agents, which pass, and none can join as another'() {
    const images = [path(`gpugate-image-${VERSION}.tar`), path('pause.tar')];
    await Promise.all(NODES.map((node) => cluster.startKubelet(node, NODES, network, images)));
    for (const node of NODES) {
      const files = {
        'dev/kmsg': '5,0,0,-;Linux version 6.1.0\n',
        'proc/sys/kernel/random/boot_id': randomUUID(),
        'sys/none': '',
      };
      for (const [file, text] of Object.entries(files)) {
        mkdirSync(dirname(path(`${node}/lib/host/${file}`)), { recursive: true });
        cluster.write(`${node}/lib/host/${file}`, text);
      }
    }
    // What a cluster with the GPU Operator and some storage has already.
    mkdirSync(path('n1/lib/disk'));
    chmodSync(path('n1/lib/disk'), 0o777);
    const disk = { capacity: { storage: '20Gi' }, accessModes: ['ReadWriteOnce'], hostPath: { path: '/var/lib/disk' } };
    await cluster.create(
      { apiVersion: 'node.k8s.io/v1', kind: 'RuntimeClass', metadata: { name: 'nvidia' }, handler: 'runc' },
      { apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: 'disk' }, spec: disk },
    );

    const beganAtMs = performance.now();
    await helm(`install gpugate ${CHART} --create-namespace --wait --values ${cluster.write('values.json', values)}`);
    await until('both have joined', async () => (await marksOf('n1')) && (await marksOf('n2')), SLOW);
    console.log(`  both had joined after ${((performance.now() - beganAtMs) / 1000).toFixed(0)} s`);
    assert.equal(await marksOf('n2'), 'untested Unknown Untested');
    assert.deepEqual((await answerOf('doctor')).ailments, []);
    // The second begins while the first one's placeholders are still ending.
    const twice = `gpugate ${RUN} --plan quick >/dev/null; gpugate ${RUN} --json`;
    assert.deepEqual(verdictsOf(JSON.parse(await kubectl('-n gpugate exec gpugate-0 -- sh -c', twice))), ALL_PASS);
    for (const node of NODES) await marksBecome(node, 'pass True Passed');
    await noPlaceholderIsLeft();

    const { metadata } = (await podsOf('gpugate', 'app.kubernetes.io/component=agent')).find(
      ({ spec }) => spec.nodeName === 'n1',
    );
    const { code, stderr } = await cluster.attempt(
      `kubectl -n gpugate exec ${metadata.name} -- gpugate agent --name n2 --data-dir /tmp/other --listen 0.0.0.0:7402`.split(
        ' ',
      ),
    );
    assert.deepEqual([code, /runs on n1, and cannot join as n2/.test(stderr)], [2, true], stderr);
  },

  async 'a fatal Xid taints its node at once; a new pod goes elsewhere, a running one stays, and a repair lifts the taint'() {
    await startPod('running', 'sleep 600', on('n2'));
    const beganAtMs = performance.now();
    logXid('n2');
    await until('n2 is tainted', async () => isTainted(await nodeOf('n2')), { everyMs: 20 });
    console.log(`  the taint was there after ${(performance.now() - beganAtMs).toFixed(0)} ms`);
    await marksBecome('n2', 'fail False KernelXid gpugate/failed');
    const preference = { matchFields: [{ key: 'metadata.name', operator: 'In', values: ['n2'] }] };
    const affinity = {
      nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] },
    };
    assert.equal((await startPod('new', 'true', { affinity })).spec.nodeName, 'n1');
    assert.match(await kubectl('describe node n2'), /Warning +KernelXid .* gpugate +fail \(was pass\)/);

    const env = {
      ...cluster.envOf('admin'),
      GPUGATE_URL: `https://${(await get('/api/v1/namespaces/gpugate/pods/gpugate-0')).status.podIP}:7400`,
      GPUGATE_CA: path('n1/lib/disk/gpugate/ca.pem'),
      GPUGATE_TOKEN_FILE: path('n1/lib/disk/gpugate/admin.token'),
    };
    const { stdout } = await cluster.attempt([
      'env',
      ...Object.entries(env).map((pair) => pair.join('=')),
      process.execPath,
      'dist/gpugate.js',
      'diagnose',
      '--pods',
      'job=running',
      '--json',
    ]);
    assert.equal(JSON.parse(stdout).suspects[0].host, 'n2');
    await repair('n2');
    assert.equal((await get('/api/v1/namespaces/default/pods/running')).status.phase, 'Running');
  },

  async "with the API down and back, and the server's and an agent's pods deleted, nothing is lost or doubled"() {
    const events = async () =>
      (await get('/api/v1/namespaces/default/events?fieldSelector=reason=KernelXid')).items.length;
    const before = await events();
    await cluster.stopApi();
    logXid('n2');
    await until('the server has denied n2', () =>
      readFileSync(path('n2/lib/gpugate-agent/gate'), 'utf8').match(/^deny.*\n$/),
    );
    await cluster.startApi();
    await kubectl('-n gpugate delete pod gpugate-0');
    await kubectl('-n gpugate delete pod -l app.kubernetes.io/component=agent --field-selector spec.nodeName=n2');
    await serverIsReady();
    await marksBecome('n2', 'fail False KernelXid gpugate/failed');
    await kubectl('-n gpugate rollout status daemonset/gpugate-agent --timeout=150s');
    await until(
      'its agent is heard',
      async () => (await answerOf('status')).nodes.every(({ silent }) => !silent),
      SLOW,
    );
    await repair('n2');
    assert.equal(await events(), before + 1);
  },

  async 'a GPU pod ends a test, with the benchmark gone before its container starts and nobody blamed'() {
    await noPlaceholderIsLeft();
    const running = answerOf(`${RUN} --plan burn-in --duration 40s`);
    await until('a transfer is under way', () => processesOf(/^iperf3$/).length > 0, SLOW);
    const beganAtMs = performance.now();
    const script = 'echo "found $(cat /proc/[0-9]*/comm | grep -cx -e iperf3 -e ping)"; sleep 600';
    await startPod('job', script, { gpus: 1, hostPID: true, ...on('n2') });
    console.log(`  the job ran after ${((performance.now() - beganAtMs) / 1000).toFixed(1)} s`);
    await until('it has looked', () => kubectl('logs job'), SLOW);
    assert.match(await kubectl('logs job'), /^found 0$/m);
    assert.match(await kubectl('-n gpugate get events --field-selector reason=Preempted'), /gpugate-hold-/);
    assert.equal(verdictsOf(await running).n2, 'inconclusive agent.busy');
    assert.equal((await statuses()).n2, 'pass');
    assert.match((await answerOf(`${RUN} --plan quick`)).nodes[1].findings[0].message, /default\/job has the node/);
  },

  async 'a rolling run waits for that job, with new ones kept off, and its holds expire'() {
    const running = answerOf(`${RUN} --rolling --max-out 2`);
    await until('n2 is held', async () => isTainted(await nodeOf('n2'), 'gpugate/held'), SLOW);
    assert.match((await inServer('kubernetes clean --expired')).stdout, /Cleaned 0 nodes/);
    await kubectl('delete pod job');
    assert.deepEqual(verdictsOf(await running), ALL_PASS);
    for (const node of NODES) await marksBecome(node, 'pass True Passed');

    await kubectl('-n gpugate scale statefulset/gpugate --replicas=0');
    await kubectl('-n gpugate wait --for=delete pod/gpugate-0 --timeout=60s');
    await kubectl('taint node n2 gpugate/held=1:NoSchedule');
    await kubectl('label node n2 gpugate/held=true');
    await kubectl('-n gpugate create job now --from=cronjob/gpugate-expire');
    await marksBecome('n2', 'pass True Passed');
    await kubectl('-n gpugate scale statefulset/gpugate --replicas=1');
  },

  async 'helm upgrade keeps the verdicts, doctor names a missing right, and helm uninstall leaves the nodes as they were'() {
    await helm(`upgrade gpugate ${CHART} --reuse-values --set server.config.live.pollSeconds=10`);
    await serverIsReady();
    assert.deepEqual(await statuses(), ALL_PASS);
    await kubectl('-n default delete rolebinding gpugate-gpugate-events');
    assert.match((await inServer('doctor')).stdout, /kubernetes.rights\n +the server may not create events/);

    await kubectl('taint node n2 theirs:PreferNoSchedule');
    await inServer('quarantine n[1-2] --reason leaving');
    await marksBecome('n2', 'pass False Quarantined theirs gpugate/failed');
    await helm('uninstall gpugate --timeout 150s');
    assert.deepEqual(await Promise.all(NODES.map(marksOf)), ['', 'theirs']);
    await until(
      'no pod runs',
      async () => (await podsOf('gpugate')).every(({ status }) => status.phase === 'Succeeded'),
      SLOW,
    );
  },

  async 'launch needs only kubectl and a namespace, and leaves nothing, even after a kill -9'() {
    await kubectl('create namespace rented');
    await kubectl('label namespace rented pod-security.kubernetes.io/enforce=baseline');
    await kubectl('-n rented create rolebinding renter --clusterrole=edit --user=renter');
    const profile = cluster.write('site.json', { name: 'site', ...PROFILE });
    const launch = (...flags: string[]) => [
      process.execPath,
      'dist/gpugate.js',
      'launch',
      '--via=kubernetes',
      `--image=${IMAGE}`,
      `--profile=${profile}`,
      `--output=${path('report.tar.gz')}`,
      '--json',
      ...flags,
      '--',
      '--namespace=rented',
    ];
    const left = () => kubectl('-n rented get jobs,pods --output=name');
    const { code, stdout, stderr } = await cluster.attempt(launch('--nodes=2'), 'renter');
    assert.ok(stdout, stderr);
    assert.deepEqual([code, verdictsOf(JSON.parse(stdout)), await left()], [0, ALL_PASS, '']);

    const [program, ...args] = launch('n[1-2]');
    const child = spawn(program, args, { env: cluster.envOf('renter'), stdio: 'ignore' });
    await until(
      'both pods run',
      async () => (await podsOf('rented')).filter(({ status }) => status.phase === 'Running').length === 2,
      SLOW,
    );
    child.kill('SIGKILL');
    await until('nothing is left', async () => !(await left()), SLOW);
  },
};

await runCases({ ...(canRunKubelets() && WITH_KUBELETS), ...apiCases(cluster) }, async () => {});
