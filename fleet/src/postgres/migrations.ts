import { RepriseError } from 'reprise-harness'
import type { Database } from './database.ts'

/** Each takes the schema to the next version. One that was released never changes. */
export const MIGRATIONS: readonly string[] = [
  `
  CREATE TABLE reprise.owners (name text PRIMARY KEY, epoch bigint NOT NULL, released boolean NOT NULL DEFAULT false);
  CREATE TABLE reprise.sessions (
    id text COLLATE "C" PRIMARY KEY,
    -- Tells this session from an earlier one of the same id.
    key bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    cwd text NOT NULL,
    owner text REFERENCES reprise.owners,
    fence bigint NOT NULL DEFAULT 1,
    pid integer NOT NULL,
    events bigint NOT NULL DEFAULT 0,
    -- Text, here and below: jsonb refuses some of what JSON can spell.
    head text,
    parent text,
    updated timestamptz NOT NULL DEFAULT clock_timestamp()
  ) WITH (fillfactor = 70);
  CREATE INDEX ON reprise.sessions (cwd);
  CREATE TABLE reprise.events (
    session bigint NOT NULL REFERENCES reprise.sessions (key) ON DELETE CASCADE,
    seq bigint NOT NULL,
    event text NOT NULL,
    PRIMARY KEY (session, seq)
  );
  CREATE TABLE reprise.blobs (
    session bigint NOT NULL REFERENCES reprise.sessions (key) ON DELETE CASCADE,
    hash text COLLATE "C" NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (session, hash)
  );`,
  `
  CREATE TABLE reprise.batches (
    id text COLLATE "C" PRIMARY KEY,
    name text NOT NULL,
    size integer NOT NULL,
    concurrency integer NOT NULL,
    heartbeat_ms integer NOT NULL,
    budget double precision,
    spent double precision NOT NULL DEFAULT 0,
    created timestamptz NOT NULL DEFAULT now()
  );
  CREATE TABLE reprise.tasks (
    id text COLLATE "C" PRIMARY KEY,
    batch text COLLATE "C" NOT NULL REFERENCES reprise.batches ON DELETE CASCADE,
    place integer NOT NULL,
    spec text NOT NULL,
    state text NOT NULL DEFAULT 'queued',
    epoch bigint NOT NULL DEFAULT 0,
    origin text,
    base text,
    cost double precision,
    result text,
    patch bytea
  );
  CREATE INDEX ON reprise.tasks (batch, place);
  CREATE TABLE reprise.approvals (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    task text COLLATE "C" NOT NULL REFERENCES reprise.tasks ON DELETE CASCADE,
    digest text NOT NULL,
    prompt text NOT NULL,
    answer text,
    UNIQUE (task, digest)
  );`,
  'CREATE TABLE reprise.fleet AS SELECT gen_random_uuid()::text AS id;',
  // It changes no row, but turns away a version that cannot read deltas.
  `COMMENT ON COLUMN reprise.blobs.hash IS 'HASH, HASH.delta or HASH.part';`,
  `
  ALTER TABLE reprise.batches ADD paused text;
  ALTER TABLE reprise.tasks
    -- How often it was opened again after it had ended, and which of those runs a worker last took.
    ADD run integer NOT NULL DEFAULT 0,
    ADD taken_run integer NOT NULL DEFAULT 0,
    -- How long its log was when it was last told to go on.
    ADD go_on_from bigint,
    -- It was running when it was found stranded, so its worker may still be at work.
    ADD cut_off boolean NOT NULL DEFAULT false,
    -- The workflow's execution that last took it, and with which of its attempts.
    ADD execution text,
    ADD attempt bigint NOT NULL DEFAULT 0;
  CREATE TABLE reprise.follow_ups (
    task text COLLATE "C" NOT NULL REFERENCES reprise.tasks ON DELETE CASCADE,
    run integer NOT NULL,
    prompt text NOT NULL,
    since bigint NOT NULL,
    PRIMARY KEY (task, run)
  );`,
  `
  CREATE TABLE reprise.pushes (
    task text COLLATE "C" PRIMARY KEY REFERENCES reprise.tasks ON DELETE CASCADE,
    branch text,
    offered text[] NOT NULL,
    pushed jsonb
  );`,
  `
  CREATE TABLE reprise.eval_jobs (
    id text COLLATE "C" PRIMARY KEY,
    account text NOT NULL,
    spec text NOT NULL,
    files bytea,
    epoch integer NOT NULL DEFAULT 0,
    cost double precision NOT NULL DEFAULT 0,
    answer text
  );
  CREATE INDEX ON reprise.eval_jobs (account);`,
]

/** Brings the schema up to date. Any number of processes may do so at once, and a current one is only read. */
export async function migrate(db: Database, migrations = MIGRATIONS): Promise<void> {
  const [{ present = false } = {}] = await db.query<{ present?: boolean }>(
    `SELECT to_regclass('reprise.migrations') IS NOT NULL AS present`,
  )
  const done = present ? (await db.query('SELECT version FROM reprise.migrations')).length : 0
  if (done > migrations.length) {
    const message = `${db.name} has schema ${done}, and this version knows ${migrations.length}. Upgrade reprise-fleet.`
    throw new RepriseError('STORE_TOO_NEW', message)
  }
  for (const [index, statements] of migrations.entries()) {
    if (index < done) continue
    await db.query(`DO $migration$ BEGIN
      PERFORM pg_advisory_xact_lock(hashtext('reprise.migrations'), 0);
      CREATE SCHEMA IF NOT EXISTS reprise;
      CREATE TABLE IF NOT EXISTS reprise.migrations (version integer PRIMARY KEY);
      IF EXISTS (SELECT FROM reprise.migrations WHERE version = ${index + 1}) THEN RETURN; END IF;
      ${statements}
      INSERT INTO reprise.migrations VALUES (${index + 1});
    END $migration$`)
  }
}
