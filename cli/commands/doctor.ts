import pLimit from 'p-limit';
import { problem } from '../../server/doctor/problems.ts';
import { groupBy, naturalOrder, unique } from '../../shared/collections.ts';
import { type DoctorProblem, diagnosisSchema, MAX_EXAMINED } from '../../shared/doctor.ts';
import { InputError, required } from '../../shared/errors.ts';
import { compressHostlist, expandHostlist } from '../../shared/hostlist.ts';
import { oneLine, plural } from '../../shared/text.ts';
import { clientFromEnvironment } from '../client.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { paint, printJson, printLines } from '../output/text.ts';
import { surveySlurm } from '../slurm-survey.ts';

const BATCHES_AT_ONCE = 2;

export async function doctor(hostlist: string | undefined, flags: { json?: boolean }): Promise<ExitCode> {
  const asked = hostlist === undefined ? null : expandHostlist(hostlist);
  const client = clientFromEnvironment();
  const [listed, slurm] = await Promise.all([client.nodes(), surveySlurm()]);
  const joined = new Set(listed.map(({ name }) => name));
  const inSlurm = new Set(slurm?.gpuNodes);
  const unknown = (asked ?? [...inSlurm]).filter((name) => !joined.has(name));
  const mistyped = unknown.filter((name) => !inSlurm.has(name));
  if (mistyped.length > 0) throw new InputError(`no agent has joined as ${compressHostlist(mistyped)}`);

  const nodes = asked?.filter((name) => joined.has(name)) ?? [...joined];
  // Of even size, since a last batch of one node would have nobody to try its ports with.
  const count = Math.ceil(nodes.length / MAX_EXAMINED);
  const batches = groupBy(nodes.keys(), (index) => Math.floor((index * count) / nodes.length)).values();
  const answers = await pLimit(BATCHES_AT_ONCE).map(batches, (batch) =>
    client.call('POST', '/v1/doctor', diagnosisSchema, { nodes: batch.map((index) => nodes[index]) }),
  );
  const problems = [
    ...unknown.map((name) =>
      problem.fail(name, 'slurm.unknown-node', 'Slurm has GPUs on it, and no agent has joined under its name'),
    ),
    ...(asked ? [] : (slurm?.exposed ?? []))
      .filter((name) => !joined.has(name))
      .map((name) =>
        problem.warn(
          name,
          'slurm.other-node',
          "it has no agent, and Slurm drains any node that lacks the Prolog's file",
        ),
      ),
    ...answers.flatMap((answer) => answer.ailments),
    ...(slurm?.problems ?? []),
  ];

  if (flags.json) printJson({ examined: nodes, slurmAsked: slurm !== null, ailments: problems });
  else
    printLines([
      ...problemLines(problems),
      summaryOf(nodes, problems),
      ...(slurm || process.env.KUBERNETES_SERVICE_HOST
        ? []
        : ['Slurm was not asked for its nodes: this machine has no sinfo.']),
    ]);
  if (problems.some(({ severity }) => severity === 'fail')) return EXIT.failed;
  return nodes.length > 0 ? EXIT.ok : EXIT.noVerdict;
}

/** One entry for each problem, however many nodes have it. */
function problemLines(problems: readonly DoctorProblem[]): string[] {
  const groups = groupBy(problems, ({ severity, code, message }) => `${severity} ${code} ${message}`);
  return [...groups]
    .sort(([a], [b]) => naturalOrder(a, b))
    .flatMap(([, group]) => {
      const { severity, code, message, remedy } = required(group[0], 'a problem');
      const details = unique(
        group.flatMap(({ node, detail }) => (detail ? `${node && group.length > 1 ? `${node}: ` : ''}${detail}` : [])),
      );
      const where = compressHostlist(group.flatMap(({ node }) => node ?? []));
      return [
        [paint(severity, severity.toUpperCase()), where, code].filter(Boolean).join(' '),
        ...[message, ...details.slice(0, 3), `-> ${remedy}`].map((line) => `  ${oneLine(line)}`),
        '',
      ];
    });
}

function summaryOf(nodes: readonly string[], problems: readonly DoctorProblem[]): string {
  if (nodes.length === 0) return 'No agent was there to examine.';
  const failing = problems.filter(({ severity }) => severity === 'fail').length;
  return `Examined ${plural(nodes.length, 'node')}: ${plural(failing, 'problem')}, ${plural(problems.length - failing, 'warning')}.`;
}
