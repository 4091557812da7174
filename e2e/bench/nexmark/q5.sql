SELECT window_end, '', auction, bids FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY bids DESC, auction) AS place FROM (
    SELECT window_start, window_end, CAST(auction AS STRING) AS auction, COUNT(*) AS bids
    FROM HOP(TABLE bids, DESCRIPTOR(at_time), INTERVAL '2' SECOND, INTERVAL '10' SECOND)
    GROUP BY window_start, window_end, auction))
WHERE place = 1;
