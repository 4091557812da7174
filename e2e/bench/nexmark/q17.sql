SELECT window_end, auction,
  COUNT(*), COUNT(*) FILTER (WHERE price < 10000),
  COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000), COUNT(*) FILTER (WHERE price >= 1000000),
  MIN(price), MAX(price), AVG(price), SUM(price)
FROM TUMBLE(TABLE bids, DESCRIPTOR(at_time), INTERVAL '1' DAY)
GROUP BY window_start, window_end, auction;
