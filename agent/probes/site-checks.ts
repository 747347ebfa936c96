import { oneLine } from '../../shared/text.ts';
import type { Probe } from './probe.ts';

export const probeSiteChecks: Probe<'siteChecks'> = async (reader) => {
  const checks = reader.config.siteChecks.map(async ({ name, command, deadlineSeconds, warningFails }) => {
    const { value, error } = await reader.run(command, deadlineSeconds, `the site check ${name}`);
    // By Nagios's convention the first line is the summary, and what follows "|" is performance data.
    const summary = error ? error.message : ((value.stdout.trim() || value.stderr.trim()).split(/[\n|]/, 1)[0] ?? '');
    return { name, exitCode: value?.exitCode ?? null, warningFails, output: oneLine(summary) };
  });
  return { value: { checks: await Promise.all(checks) } };
};
