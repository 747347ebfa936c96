import type { Command } from 'commander';
import type { Action } from './options.ts';

/** The commands of a buyer. */
export function declareAcceptance(_program: Command, _action: Action): void {}
