import { railName } from '../engine/model/part.ts';
import { type RepairItem, type Report, titleOf } from './model.ts';
import { itemsByNode, rowsOfNodes } from './sections.ts';

interface TestCase {
  name: string;
  /** `failure` is a confirmed fault. `error` is a want of evidence, which must not show as green either. */
  problem?: { kind: 'failure' | 'error' | 'skipped'; type: string; message: string };
  details: string[];
}

/** XML 1.0 has no way to write most control characters, not even escaped. */
const escaped = (text: string) =>
  text
    .replace(/[^\t\n\x20-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/gu, '\ufffd')
    .replace(/[<>&"']/g, (char) => `&#${char.charCodeAt(0)};`);

const tag = (name: string, attributes: Record<string, string | number>, inner = '') =>
  `<${name}${Object.entries(attributes)
    .map(([key, value]) => ` ${key}="${escaped(String(value))}"`)
    .join('')}${inner ? `>${inner}</${name}>` : '/>'}`;

const linesOf = ({ severity, code, message, serial, remedy, evidence }: RepairItem) => [
  `${severity} ${code}: ${message}${serial ? ` (serial ${serial})` : ''}`,
  `remedy: ${remedy}`,
  ...evidence,
];

function countsOf(cases: readonly TestCase[]) {
  const count = (kind: string) => cases.filter(({ problem }) => problem?.kind === kind).length;
  return { tests: cases.length, failures: count('failure'), errors: count('error'), skipped: count('skipped') };
}

/** A case for each node, and one for each finding on the fabric and each condition of a delivery. It is green only if the report is accepted. */
export function junitOf(report: Report): string {
  const items = itemsByNode(report);
  const nodes = rowsOfNodes(report).map(({ name, status, accepted, reason = status }): TestCase => {
    const own = items.get(name) ?? [];
    const fault = own.find(({ severity }) => severity === 'fail');
    // A delivery's terms may do without some of its nodes.
    const kind = report.accepted ? 'skipped' : fault ? 'failure' : 'error';
    return {
      name,
      problem: accepted ? undefined : { kind, type: fault?.code ?? status, message: reason },
      details: own.flatMap(linesOf),
    };
  });
  const fabric = (items.get(null) ?? []).map(
    (item): TestCase => ({
      name: [item.code, item.leaf, item.rail === undefined ? '' : railName(item.rail)].filter(Boolean).join(' '),
      problem:
        item.severity === 'warn'
          ? undefined
          : { kind: item.severity === 'fail' ? 'failure' : 'error', type: item.code, message: item.message },
      details: linesOf(item),
    }),
  );
  const terms = (report.node ? [] : (report.delivery?.conditions ?? [])).map(
    ({ id, state, text }): TestCase => ({
      name: id,
      problem:
        state === 'met' ? undefined : { kind: state === 'failed' ? 'failure' : 'error', type: state, message: text },
      details: [text],
    }),
  );
  const isUnexplained = !report.accepted && [...nodes, ...fabric, ...terms].every(({ problem }) => !problem);
  const run: TestCase[] = isUnexplained
    ? [
        {
          name: report.id,
          problem: { kind: 'error', type: report.state, message: report.reasons.join('; ') },
          details: [],
        },
      ]
    : [];

  const properties = Object.entries({
    [report.kind]: report.id,
    simulated: report.simulated,
    ...(report.judged && { whatIfUnder: report.judged.profile }),
    gpugate: report.versions.reportedBy,
  })
    .map(([name, value]) => tag('property', { name, value: String(value) }))
    .join('');
  const suites = Object.entries({ nodes, fabric, terms, run }).flatMap(([suite, cases]) => {
    const inner = cases.map(({ name, problem, details }) => {
      const text = escaped(details.join('\n'));
      const body = problem
        ? tag(
            problem.kind,
            { message: problem.message, ...(problem.kind !== 'skipped' && { type: problem.type }) },
            text,
          )
        : text && tag('system-out', {}, text);
      return tag('testcase', { classname: `gpugate.${suite}`, name }, body);
    });
    return cases.length > 0
      ? tag(
          'testsuite',
          { name: suite, ...countsOf(cases) },
          ['', tag('properties', {}, properties), ...inner, ''].join('\n'),
        )
      : [];
  });
  const name = `${titleOf(report)}${report.simulated ? ' (simulated)' : ''}`;
  return `<?xml version="1.0" encoding="UTF-8"?>\n${tag('testsuites', { name, ...countsOf([...nodes, ...fabric, ...terms, ...run]) }, ['', ...suites, ''].join('\n'))}\n`;
}
