import { codeOf } from '../../shared/errors.ts';

/** The disk is full, or otherwise in the way. The same write may work later. */
export const isStorageFailure = (error: unknown): boolean =>
  /^SQLITE_(FULL|IOERR|BUSY|READONLY|CANTOPEN)/.test(codeOf(error) ?? '');
