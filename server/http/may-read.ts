import type { Tokens } from '../fleet/tokens.ts';
import { Refusal } from '../refusal.ts';

/** For what outlasts one request, since a token may expire or be revoked meanwhile. */
export function mayRead(tokens: Tokens, authorization: string | undefined): boolean {
  try {
    tokens.authorise(authorization, 'read');
    return true;
  } catch (error) {
    if (error instanceof Refusal) return false;
    throw error;
  }
}
