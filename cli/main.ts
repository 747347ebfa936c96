#!/usr/bin/env node
import { CommanderError } from 'commander';
import { codeOf, EnvironmentError, InputError, messageOf } from '../shared/errors.ts';
import { withoutTokens } from '../shared/secrets.ts';
import { oneLine } from '../shared/text.ts';
import { EXIT, type ExitCode } from './exit.ts';
import { runProgram } from './program.ts';
import { writesToJournal } from './systemd.ts';

/** Exit 1 means that a check failed and nothing else, so every error is mapped. */
function report(error: unknown): ExitCode {
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.ok : EXIT.usage;
  const expected = error instanceof InputError || error instanceof EnvironmentError;
  for (const line of withoutTokens(messageOf(error)).split('\n'))
    console.error(
      `${writesToJournal() ? '<3>' : ''}gpugate: ${expected ? '' : 'internal error: '}${oneLine(line, 1000)}`,
    );
  if (!expected && process.env.GPUGATE_LOG === 'debug') console.error(error);
  return error instanceof InputError ? EXIT.usage : EXIT.noVerdict;
}

process.on('uncaughtException', (error) => process.exit(report(error)));
// A reader that has seen enough, such as `head`, does not change the verdict.
process.stdout.on('error', (error) => codeOf(error) === 'EPIPE' || process.exit(report(error)));
// Should the event loop ever run dry before a command ends, that is no verdict.
process.exitCode = EXIT.noVerdict;

const exitCode = await runProgram(process.argv).catch(report);
// A tool stuck in the kernel must not keep the command from ending.
process.stdout.write('', () => process.stderr.write('', () => process.exit(exitCode)));
