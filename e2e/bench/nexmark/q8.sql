SELECT p.window_end, p.id, p.name, a.auctions
FROM (
  SELECT window_start, window_end, id, name FROM TUMBLE(TABLE people, DESCRIPTOR(at_time), INTERVAL '10' SECOND)
  GROUP BY window_start, window_end, id, name) p
JOIN (
  SELECT window_start, window_end, seller, COUNT(*) AS auctions FROM TUMBLE(TABLE auctions, DESCRIPTOR(at_time), INTERVAL '10' SECOND)
  GROUP BY window_start, window_end, seller) a
ON p.id = a.seller AND p.window_start = a.window_start AND p.window_end = a.window_end;
