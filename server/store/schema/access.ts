export const ACCESS_SCHEMA = `
  ALTER TABLE tokens ADD name TEXT;
  ALTER TABLE tokens ADD revoked_at_ms INTEGER;

  -- The keys of removed nodes.
  CREATE TABLE revoked_keys (key_hash TEXT PRIMARY KEY, node TEXT NOT NULL, at_ms INTEGER NOT NULL) STRICT;

  -- Runs that retention has begun to remove.
  CREATE TABLE removing_runs (run_id TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE) STRICT;
`;
