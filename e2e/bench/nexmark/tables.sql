-- The tables that every question reads. The script of a question follows these statements.
CREATE TABLE bids (
  auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, ts BIGINT, extra STRING,
  at_time AS TO_TIMESTAMP_LTZ(ts, 3),
  WATERMARK FOR at_time AS at_time - INTERVAL '2' SECOND
) WITH ('connector' = 'filesystem', 'path' = '${data}/bids', 'format' = 'json');

CREATE TABLE people (
  id BIGINT, name STRING, state STRING, ts BIGINT, extra STRING,
  at_time AS TO_TIMESTAMP_LTZ(ts, 3),
  WATERMARK FOR at_time AS at_time - INTERVAL '2' SECOND
) WITH ('connector' = 'filesystem', 'path' = '${data}/people', 'format' = 'json');

CREATE TABLE auctions (
  id BIGINT, seller BIGINT, category BIGINT, reserve BIGINT, ts BIGINT, extra STRING,
  at_time AS TO_TIMESTAMP_LTZ(ts, 3),
  WATERMARK FOR at_time AS at_time - INTERVAL '2' SECOND
) WITH ('connector' = 'filesystem', 'path' = '${data}/auctions', 'format' = 'json');
