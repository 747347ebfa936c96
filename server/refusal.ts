import { InputError } from '../shared/errors.ts';

/** A request that the server will not carry out, and the HTTP status that says why. */
export class Refusal extends InputError {
  readonly status: 400 | 401 | 403 | 404 | 409 | 413 | 422 | 429 | 502 | 503;

  constructor(status: Refusal['status'], message: string) {
    super(message);
    this.status = status;
  }
}
