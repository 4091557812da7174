-- The current result of each window.
CREATE TABLE IF NOT EXISTS wasmark_results (
    pipeline     text        NOT NULL,
    key          text        NOT NULL,
    key_hash     bytea       NOT NULL, -- a key can be longer than an index allows
    window_start timestamptz NOT NULL,
    window_end   timestamptz NOT NULL,
    generation   bigint      NOT NULL,
    revision     bigint      NOT NULL,
    partial      boolean     NOT NULL,
    value        json        NOT NULL, -- jsonb would refuse a value that holds \u0000
    PRIMARY KEY (pipeline, key_hash, window_start, window_end)
);

-- The last message of a sink that is in wasmark_results.
CREATE TABLE IF NOT EXISTS wasmark_positions (
    stream   text   NOT NULL,
    subjects text   NOT NULL,
    sequence bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (stream, subjects)
);
