import { z } from 'zod';
import type { Profile } from '../server/engine/model/profile.ts';
import { ENGINES, type RunOptions, runOptionsSchema } from '../shared/run-options.ts';
import { type Plan, planSchema } from '../shared/verdict.ts';
import { objectSource, parseSource } from '../shared/yaml-file.ts';
import { parseChoice, parseDurationSeconds } from './arguments.ts';
import { loadProfile } from './load-profile.ts';

export interface RunFlags {
  profile?: string;
  plan: string;
  duration?: string;
  only?: string;
  engine?: string;
  pairs?: string;
  retest?: boolean;
}

export function readRunFlags(flags: RunFlags): RunOptions & { plan: Plan; profile?: Profile } {
  const { duration, only, engine, pairs } = flags;
  const given = {
    retest: flags.retest,
    only: only?.split(/[\s,]+/).filter(Boolean),
    durationSeconds: duration === undefined ? undefined : parseDurationSeconds('--duration', duration),
    engine: engine === undefined ? undefined : parseChoice('--engine', z.enum(ENGINES), engine),
    pairs: pairs === undefined ? undefined : parseChoice('--pairs', runOptionsSchema.shape.pairs.unwrap(), pairs),
  };
  return {
    plan: parseChoice('--plan', planSchema, flags.plan),
    profile: flags.profile === undefined ? undefined : loadProfile(flags.profile),
    ...parseSource(objectSource(given, 'bad option'), runOptionsSchema),
  };
}
