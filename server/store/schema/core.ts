export const CORE_SCHEMA = `
  CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;

  CREATE TABLE tokens (
    hash TEXT PRIMARY KEY,
    role TEXT NOT NULL,
    created_at_ms INTEGER NOT NULL,
    expires_at_ms INTEGER
  ) STRICT;

  -- host is null until the server has reached the agent.
  CREATE TABLE agents (name TEXT PRIMARY KEY, key_hash TEXT NOT NULL, host TEXT, port INTEGER) STRICT;

  CREATE TABLE profiles (hash TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;

  -- Apart from agents, so that a node's failures outlive its enrolment.
  CREATE TABLE nodes (
    name TEXT PRIMARY KEY,
    profile_hash TEXT NOT NULL REFERENCES profiles,
    fingerprint_json TEXT NOT NULL,
    gpu_count INTEGER NOT NULL,
    tested_at_ms INTEGER
  ) STRICT;

  CREATE TABLE outcomes (
    node TEXT NOT NULL REFERENCES nodes,
    check_id TEXT NOT NULL,
    part TEXT NOT NULL,
    json TEXT NOT NULL,
    UNIQUE (node, check_id, part)
  ) STRICT;

  CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    state TEXT NOT NULL,
    epoch INTEGER NOT NULL DEFAULT 0,
    idempotency_key TEXT UNIQUE,
    request_hash TEXT NOT NULL,
    spec_json TEXT NOT NULL,
    run_json TEXT NOT NULL
  ) STRICT;

  CREATE TABLE tasks (
    run_id TEXT NOT NULL REFERENCES runs,
    round INTEGER NOT NULL,
    position INTEGER NOT NULL,
    stage TEXT NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (run_id, round, position)
  ) STRICT;

  CREATE TABLE attempts (
    id INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL,
    round INTEGER NOT NULL,
    position INTEGER NOT NULL,
    started_at_ms INTEGER NOT NULL,
    ended_at_ms INTEGER NOT NULL,
    members_json TEXT NOT NULL,
    UNIQUE (run_id, round, position),
    FOREIGN KEY (run_id, round, position) REFERENCES tasks
  ) STRICT;

  -- Envelopes, as the agents sent them.
  CREATE TABLE facts (
    attempt_id INTEGER NOT NULL REFERENCES attempts,
    node TEXT NOT NULL,
    kind TEXT NOT NULL,
    version INTEGER NOT NULL,
    json TEXT NOT NULL,
    raw_gzip BLOB NOT NULL
  ) STRICT;
  CREATE INDEX facts_by_attempt ON facts (attempt_id);
`;
