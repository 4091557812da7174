SELECT window_end, '', price, auction, bidder FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY price DESC, ts) AS place
  FROM TUMBLE(TABLE bids, DESCRIPTOR(at_time), INTERVAL '10' SECOND))
WHERE place = 1;
